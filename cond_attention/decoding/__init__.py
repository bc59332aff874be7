"""From logits to sequences."""
