"""Long-running checks and comparisons, whose results the docs quote."""
