"""`cond-attention export`."""

from argparse import Namespace

from cond_attention.runtime.console import say
from cond_attention.storage.exports import write_export
from cond_attention.storage.files import location
from cond_attention.storage.models import read_model


def run(args: Namespace) -> None:
    write_export(location(args.out_dir), *read_model(args.model))
    say(f"Exported to {location(args.out_dir)}")
