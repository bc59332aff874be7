"""Finds and reads the labels of a user's own images, in the layouts that common tools write."""
