"""Finding, overriding and checking configs, and the models that they can name."""
