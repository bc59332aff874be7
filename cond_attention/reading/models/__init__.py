"""The readers, one file each. docs/baselines.md says which details are ours."""
