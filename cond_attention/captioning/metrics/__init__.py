"""Scores that compare predicted text with reference text."""
