"""`cond-attention neighbours`."""

from argparse import Namespace

from cond_attention.captioning.neighbours import nearest_words
from cond_attention.inference.model import load
from cond_attention.runtime.console import say


def run(args: Namespace) -> None:
    model = load(args.model).predictor
    say("\n".join(f"{word}: {' '.join(nearest_words(model, word))}" for word in args.words))
