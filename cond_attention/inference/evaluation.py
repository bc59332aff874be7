"""Scores a model on every example of a split, exactly once."""

import copy
import os
from typing import Any, NamedTuple

import jax

from cond_attention.data.prepared import Prepared, prepare
from cond_attention.data.records import SPLITS, data_dir, shared_data_dir
from cond_attention.data.sources import open_data
from cond_attention.errors import InputError, suggest
from cond_attention.inference.captioner import Captioner
from cond_attention.inference.inputs import Inputs, cached_inputs
from cond_attention.inference.predictor import Predictor
from cond_attention.runtime import hosts
from cond_attention.runtime.console import progress
from cond_attention.storage.files import location
from cond_attention.storage.sharing import check_shared
from cond_attention.storage.trees import checksum, to_named


class Evaluation(NamedTuple):
    scores: dict[str, float]
    results: list[dict[str, Any]]  # One for each example.


def evaluate(model: Predictor, path: str | os.PathLike[str] | None, split: str) -> Evaluation:
    split = "validation" if split == "val" else split
    if split not in SPLITS:
        raise InputError(f"There is no split {split!r}; {suggest(split, SPLITS)}")
    config = copy.deepcopy(model.config)
    config.data.download = False
    config.data.path = str(location(path)) if path is not None else config.data.path

    def prepare_split() -> tuple[str, bool]:
        data = config.data
        if not (data.path or data.rendered or any(data_dir().glob("downloads/*_*"))):
            raise InputError("The model's own data is not on this machine; give some with --data.")
        own = data.path == model.config.data.path
        return prepare(
            split, open_data(config, () if own else model.spec.sample)(split), config
        ), own

    with hosts.together():
        hosts.on_leader(model.announce_scores)
        check_shared(shared_data_dir(), "TFDS_DATA_DIR")
        key, own = hosts.on_leader(prepare_split)
        examples = Prepared(key, config)
        # Other data may be scored only once, so a cache is not worth the disk.
        return score(model, examples, cached_inputs(model, examples) if own else examples.pixels)


def score(model: Predictor, examples: Prepared, read: Inputs, quick: bool = False) -> Evaluation:
    """The hosts take the batches in turn. All of them must call this, and all get the result."""
    if jax.process_count() > 1 and not quick:
        hosts.agree(checksum(to_named(model.variables)), "weights")
    size, found = min(model.batch_size, len(examples)), []
    starts = range(0, len(examples), size)[jax.process_index() :: jax.process_count()]
    for start in progress("Scoring", starts, leave=False, delay=3):
        indices = range(len(examples))[start : start + size]
        for index, decoded in zip(indices, model.run(read(indices), pad_to=size), strict=True):
            found.append((index, model.text(decoded), model.confidence(decoded)))
    rows = sorted(row for share in hosts.exchange(found) for row in share)
    _, texts, confidences = map(list, zip(*rows, strict=True))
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
    return Evaluation(hosts.on_leader(lambda: model.scores(texts, examples.texts, quick)), results)
