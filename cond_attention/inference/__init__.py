"""Loads a trained model, and returns its predictions."""
