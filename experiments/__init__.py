"""Scripts that run from a checkout of the repository. They are not installed with the package."""
