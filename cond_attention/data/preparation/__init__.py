"""Stores a split as ArrayRecord files with TFDS, and reads batches from them."""
