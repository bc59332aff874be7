"""Scores a model on every example of a split, exactly once."""

import copy
import os
from typing import Any, NamedTuple

from cond_attention.data.prepared import Prepared
from cond_attention.data.records import SPLITS
from cond_attention.data.sources import labels_digest, open_source
from cond_attention.errors import InputError, suggest
from cond_attention.inference.predictor import Predictor
from cond_attention.metrics.accuracy import accuracy
from cond_attention.runtime.console import progress
from cond_attention.storage.files import absolute


class Evaluation(NamedTuple):
    scores: dict[str, float]
    results: list[dict[str, Any]]  # One for each example.


def evaluate(model: Predictor, path: str | os.PathLike[str] | None, split: str) -> Evaluation:
    split = "validation" if split == "val" else split
    if split not in SPLITS:
        raise InputError(f"There is no split {split!r}; {suggest(split, SPLITS)}")
    data = copy.deepcopy(model.config.data)
    unseen = False
    if path is not None:
        # The training data is known by its place or, once it has been moved, by its labels.
        unseen = str(absolute(path)) != data.path and labels_digest(path) != model.spec.labels
        data.path = str(absolute(path))
    return score(model, Prepared(split, open_source(data, unseen)(split), data))


def score(model: Predictor, examples: Prepared) -> Evaluation:
    texts, confidences = [], []
    size = min(model.batch_size, len(examples))
    for start in progress("Scoring", range(0, len(examples), size), leave=False, delay=3):
        pixels = examples.pixels(range(len(examples))[start : start + size])
        for decoded in model.run(pixels, pad_to=size):
            texts.append(model.text(decoded))
            confidences.append(model.confidence(decoded))
    rows = zip(examples.names, texts, confidences, examples.texts, strict=True)
    results = [dict(zip(("file", "text", "confidence", "label"), row, strict=True)) for row in rows]
    return Evaluation(accuracy(texts, examples.texts), results)
