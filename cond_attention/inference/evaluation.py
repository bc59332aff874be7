"""Scores a model on every example of a split, exactly once."""

import copy
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cond_attention.data.prepared import Prepared
from cond_attention.data.records import SPLITS, data_dir
from cond_attention.data.sources import open_data
from cond_attention.errors import InputError, suggest
from cond_attention.inference.captioner import Captioner
from cond_attention.inference.features import cached_features
from cond_attention.inference.predictor import Predictor
from cond_attention.runtime.console import progress
from cond_attention.storage.files import absolute

Inputs = Callable[[Sequence[int]], np.ndarray]


class Evaluation(NamedTuple):
    scores: dict[str, float]
    results: list[dict[str, Any]]  # One for each example.


def evaluate(model: Predictor, path: str | os.PathLike[str] | None, split: str) -> Evaluation:
    split = "validation" if split == "val" else split
    if split not in SPLITS:
        raise InputError(f"There is no split {split!r}; {suggest(split, SPLITS)}")
    model.announce_scores()
    config = copy.deepcopy(model.config)
    elsewhere = path is not None and str(absolute(path)) != config.data.path
    if path is not None:
        config.data.path = str(absolute(path))
    elif not (config.data.path or config.data.rendered or any(data_dir().glob("downloads/*_*"))):
        raise InputError("The model's own data is not on this machine; give some with --data.")
    config.data.download = False
    source = open_data(config, model.spec.sample if elsewhere else ())
    examples = Prepared(split, source(split), config)
    # Other data may be scored only once, so its features are not worth the disk.
    return score(model, examples, inputs(model, examples, cached=not elsewhere))


def inputs(model: Predictor, examples: Prepared, cached: bool) -> Inputs:
    """What to give the model: the pixels, or a captioner's cached features."""
    if cached and isinstance(model, Captioner):
        return cached_features(model, examples).read
    return examples.pixels


def score(model: Predictor, examples: Prepared, read: Inputs, quick: bool = False) -> Evaluation:
    texts, confidences = [], []
    size = min(model.batch_size, len(examples))
    for start in progress("Scoring", range(0, len(examples), size), leave=False, delay=3):
        for decoded in model.run(read(range(len(examples))[start : start + size]), pad_to=size):
            texts.append(model.text(decoded))
            confidences.append(model.confidence(decoded))
    if isinstance(model, Captioner):  # COCO's results format.
        columns: dict[str, list[Any]] = {"image_id": examples.ids, "caption": texts}
    else:
        labels = [label for (label,) in examples.texts]
        columns = {
            "file": examples.names,
            "text": texts,
            "confidence": confidences,
            "label": labels,
        }
    results = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return Evaluation(model.scores(texts, examples.texts, quick), results)
