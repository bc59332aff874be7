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
    """A model's scores on a split, with its answer for each of the split's examples."""

    scores: Scores
    answers: list[Answer]
    examples: "Prepared"


def decode_all(
    model: Predictor, read_inputs: Inputs, count: int, batch_slice: slice = slice(None)
) -> Iterator[tuple[int, Decoded]]:
    """Decodes `count` examples in batches, and yields each example's index and result.

    `batch_slice` selects which of the batches to decode.
    """
    batch_size = min(model.batch_size, count)
    for batch in progress(
        "Scoring", chunks(range(count), batch_size)[batch_slice], leave=False, delay=3
    ):
        yield from zip(batch, model.run(read_inputs(batch), pad_to=batch_size), strict=True)


def score(
    model: Predictor,
    scorer: Scorer,
    examples: "Prepared",
    read_inputs: Inputs | None = None,
    quick: bool = False,
) -> Evaluation:
    """Decodes and scores all the examples. `quick` selects the cheaper scoring of validation.

    The batches are divided among the hosts. Every host must call this function, and every host gets
    the result.
    """
    if jax.process_count() > 1 and not quick:
        hosts.check_same(checksum(to_named(model.variables)), "weights")
    # Validation gets no image sizes, so it predicts no boxes. This ensures that the ground-truth
    # boxes cannot influence a run.
    truths = [] if quick else examples.truths
    read_inputs = read_inputs or model.inputs(examples)
    host_batches = slice(jax.process_index(), None, jax.process_count())
    host_answers = [
        (index, model.answer(decoded, truths[index].size if truths else None))
        for index, decoded in decode_all(model, read_inputs, len(examples), host_batches)
    ]
    answers_by_index = dict(
        itertools.chain(*hosts.all_gather(host_answers, "the others' predictions"))
    )
    answers = [Answer(*answers_by_index[index]) for index in range(len(examples))]
    compute_scores = functools.partial(scorer.scores, answers, examples.texts, truths, quick)
    return Evaluation(hosts.on_leader(compute_scores, "compute the scores"), answers, examples)
