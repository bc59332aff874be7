"""Draws pictures of attention maps and of a data set's examples."""
