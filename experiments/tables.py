"""Runs `cond-attention tables`: `python -m experiments.tables he_table2`."""

import sys

from cond_attention.cli import main

if __name__ == "__main__":
    sys.exit(main(["tables", *sys.argv[1:]]))
