"""The other systems in the papers' tables. docs/baselines.md says which details are ours."""
