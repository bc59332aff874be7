"""`cond-attention export`."""

from argparse import Namespace

from cond_attention.runtime.console import say
from cond_attention.storage.exports import write_export
from cond_attention.storage.files import location
from cond_attention.storage.models import read_model
from cond_attention.tasks import task_for


def run(args: Namespace) -> None:
    spec, weights = read_model(args.model)
    if args.compact or spec.encoder:  # Any other export needs none of a user's code.
        model = task_for(spec.config).predictor(spec)
        spec, weights = spec._replace(encoder=None), model.whole(weights)
        spec, weights = model.compact(weights) if args.compact else (spec, weights)
    write_export(location(args.out_dir), spec, weights, args.compact)
    say(f"Exported to {location(args.out_dir)}")
