"""Reads whole photos: a locator finds the text, and a reader reads its crop."""
