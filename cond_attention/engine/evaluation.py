"""Scores a model on every example of a split, exactly once."""

import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import jax

from cond_attention.data.records import chunks
from cond_attention.engine.inputs import Inputs
from cond_attention.engine.predictor import Answer, Decoded, Predictor
from cond_attention.engine.scorer import Scorer
from cond_attention.runtime import hosts
from cond_attention.runtime.console import Scores, progress
from cond_attention.storage.trees import checksum, to_named

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared


class Evaluation(NamedTuple):
    scores: Scores
    answers: list[Answer]
    examples: "Prepared"


def decode_all(
    model: Predictor, read: Inputs, count: int, share: slice = slice(None)
) -> Iterator[tuple[int, Decoded]]:
    """Each index with what the model made of it, for a `share` of the batches."""
    size = min(model.batch_size, count)
    for batch in progress("Scoring", chunks(range(count), size)[share], leave=False, delay=3):
        yield from zip(batch, model.run(read(batch), pad_to=size), strict=True)


def score(
    model: Predictor,
    scorer: Scorer,
    examples: "Prepared",
    read: Inputs | None = None,
    quick: bool = False,
) -> Evaluation:
    """The hosts take the batches in turn. All of them must call this, and all get the result."""
    if jax.process_count() > 1 and not quick:
        hosts.check_same(checksum(to_named(model.variables)), "weights")
    # Validation is told no sizes. So it gives no boxes, and no true box can steer a run.
    truths = [] if quick else examples.truths
    read, share = (
        read or model.inputs(examples),
        slice(jax.process_index(), None, jax.process_count()),
    )
    found = [
        (index, model.answer(decoded, truths[index].size if truths else None))
        for index, decoded in decode_all(model, read, len(examples), share)
    ]
    rows = dict(itertools.chain(*hosts.all_gather(found, "the others' predictions")))
    answers = [Answer(*rows[index]) for index in range(len(examples))]
    compute = functools.partial(scorer.scores, answers, examples.texts, truths, quick)
    return Evaluation(hosts.on_leader(compute, "compute the scores"), answers, examples)
