"""The image captioning task: its models, data sets, losses and metrics."""
