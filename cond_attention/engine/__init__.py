"""Training and evaluation, for any `Task`."""
