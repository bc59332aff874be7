"""Describing an image in words: its models, data, losses and scores."""
