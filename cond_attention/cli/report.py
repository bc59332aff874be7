"""`cond-attention report`: writes an HTML report about a model."""

from argparse import Namespace

from cond_attention.cli.loading import configured
from cond_attention.report.page import write_report
from cond_attention.runtime.console import say
from cond_attention.storage.models import find_model


def run(args: Namespace) -> None:
    output = write_report(configured(args), find_model(args.model), args.data, args.split, args.out)
    if not output.is_stdout:
        say(f"Report: {output.path}")
