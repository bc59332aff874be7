"""From image files and labels to batches."""
