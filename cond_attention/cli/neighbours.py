"""`cond-attention neighbours`."""

from argparse import Namespace

from cond_attention.runtime.console import say
from cond_attention.views.model import load


def run(args: Namespace) -> None:
    model = load(args.model).predictor
    say("\n".join(f"{word}: {' '.join(model.neighbours(word, 6))}" for word in args.words))
