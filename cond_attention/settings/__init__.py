"""Finding, overriding and checking configs."""
