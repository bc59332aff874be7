"""Data sets for readers: SVHN, labelled folders and synthetic text."""
