"""Using a trained model: predictions, scores and pictures."""
