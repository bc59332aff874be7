"""From image files and labels to batches. Nothing here knows one data set."""
