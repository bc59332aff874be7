"""Turns a model's logits into sequences of characters or words."""
