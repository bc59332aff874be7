"""`cond-attention report`."""

from argparse import Namespace

from cond_attention.runtime.console import say
from cond_attention.views.report import write_report


def run(args: Namespace) -> None:
    say(f"Report: {write_report(args.model, args.data, args.split, args.out)}")
