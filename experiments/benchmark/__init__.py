"""Times this package beside PyTorch and pycocoevalcap. docs/performance.md has the method."""
