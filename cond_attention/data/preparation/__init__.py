"""Stores a split as ArrayRecord files with tfds, and reads batches from them."""
