"""The captioning models, one in each file.

docs/papers.md and docs/baselines.md say where they depart from their papers.
"""
