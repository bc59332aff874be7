"""The networks that turn an image into features, with their weights and preprocessing."""
