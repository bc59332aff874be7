"""`cond-attention score`: scores a COCO results file against reference captions."""

import json
from argparse import Namespace

from cond_attention.captioning.datasets.coco_files import match_results
from cond_attention.captioning.metrics.scores import announce_unit, caption_scores, meteor_jar
from cond_attention.runtime.console import format_scores, say
from cond_attention.storage.files import absolute


def run(args: Namespace) -> None:
    captions, references = match_results(absolute(args.results), absolute(args.references))
    announce_unit(captions, references)
    scores = caption_scores(captions, references, meteor_jar())
    say(json.dumps(scores) if args.json else format_scores(scores))
