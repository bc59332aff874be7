"""Builds the corpus of fonts and words from which synthetic text is rendered."""
