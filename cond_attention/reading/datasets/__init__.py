"""The data that a reader can take."""
