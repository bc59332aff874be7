"""`cond-attention eval`: scores a model on one split."""

import json
from argparse import Namespace

from cond_attention.cli.loading import configured
from cond_attention.runtime import hosts
from cond_attention.runtime.console import format_scores, note, say
from cond_attention.storage.outputs import ResultsFile


def run(args: Namespace) -> None:
    results = ResultsFile(args.results) if args.results else None
    model = configured(args)
    scores, answers, examples = model.evaluation(args.data, args.split, args.entities)
    if hosts.is_leader():
        # If the results go to standard output, the scores go to standard error.
        show = note if results and results.is_stdout else say
        show(json.dumps(scores) if args.json else format_scores(scores))
        if results:
            results.write_results(model.task.scorer.results(answers, examples))
