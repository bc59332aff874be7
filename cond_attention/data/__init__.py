"""Turns image files and labels into batches. Nothing here is specific to one data set."""
