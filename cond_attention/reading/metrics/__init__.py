"""Scores for the texts that a reader returns, and for its boxes."""
