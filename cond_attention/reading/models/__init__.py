"""The reader models, one in each file. docs/baselines.md says which details are our choices."""
