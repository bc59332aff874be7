"""`cond-attention eval`."""

import json
from argparse import Namespace

from cond_attention.cli.predict import load_with_beam
from cond_attention.runtime import hosts
from cond_attention.runtime.console import say, table
from cond_attention.storage.files import location, write_json


def run(args: Namespace) -> None:
    model = load_with_beam(args.model, args.beam_size)
    scores, answers, examples = model.evaluation(args.data, args.split)
    if hosts.is_leader():
        say(json.dumps(scores) if args.json else table(scores))
        if args.results:
            write_json(location(args.results), model.predictor.results(answers, examples), indent=1)
