"""Tasks, the train step and the loop."""
