"""The data that a captioner can take."""
