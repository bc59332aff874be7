"""Workdirs, checkpoints and exported models. docs/formats.md describes the files."""
