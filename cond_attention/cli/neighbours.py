"""`cond-attention neighbours`: prints the words with the nearest text-conditional masks."""

from argparse import Namespace

from cond_attention.captioning.neighbours import nearest_words
from cond_attention.inference.model import load
from cond_attention.runtime.console import say


def run(args: Namespace) -> None:
    predictor = load(args.model).predictor
    say("\n".join(f"{word}: {' '.join(nearest_words(predictor, word))}" for word in args.words))
