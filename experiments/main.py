"""Runs `cond-attention train`: `python -m experiments.main --config=configs/svhn_att2.py`."""

import sys

from cond_attention.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
