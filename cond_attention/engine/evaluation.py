"""Scores a model on every example of a split, exactly once."""

import copy
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
from ml_collections import ConfigDict

from cond_attention.data.folders import downloads_dir, shared_data_dir
from cond_attention.data.prepared import Prepared, prepare
from cond_attention.data.records import SPLITS, Split, Truth
from cond_attention.data.sources import open_data
from cond_attention.errors import InputError, suggest
from cond_attention.inference.captioner import Captioner
from cond_attention.inference.inputs import Inputs, cached_inputs, raw_inputs
from cond_attention.inference.predictor import Answer, Predictor
from cond_attention.metrics.places import box_scores, point_scores
from cond_attention.runtime import hosts
from cond_attention.runtime.console import progress
from cond_attention.storage.files import location
from cond_attention.storage.sharing import check_shared
from cond_attention.storage.trees import checksum, to_named


class Evaluation(NamedTuple):
    scores: dict[str, float]
    results: list[dict[str, Any]]  # One for each example.
    answers: list[Answer]
    examples: Prepared


def _has_data(config: ConfigDict) -> bool:
    return bool(config.data.path or config.data.rendered or any(downloads_dir().glob("*_*")))


def open_split(model: Predictor, path: str | os.PathLike[str] | None, split: str) -> Split:
    """The raw examples at a path, or the model's own."""
    config = _config_for(model, path)
    if not _has_data(config):
        raise InputError("The model's own data is not on this machine; give some with --data.")
    own = config.data.path == model.config.data.path
    return open_data(config, () if own else model.spec.sample)(split_name(split))


def split_name(split: str) -> str:
    split = "validation" if split == "val" else split
    if split not in SPLITS:
        raise InputError(f"There is no split {split!r}; {suggest(split, SPLITS)}")
    return split


def _config_for(model: Predictor, path: str | os.PathLike[str] | None) -> ConfigDict:
    config = copy.deepcopy(model.config)
    config.data.download = False
    config.data.path = str(location(path)) if path is not None else config.data.path
    return config


def evaluate(model: Predictor, path: str | os.PathLike[str] | None, split: str) -> Evaluation:
    split, config = split_name(split), _config_for(model, path)

    def prepare_split() -> tuple[str, bool]:
        key = prepare(split, open_split(model, path, split), config)
        return key, config.data.path == model.config.data.path

    with hosts.together():
        hosts.on_leader(model.announce_scores, "look for the scorers")
        check_shared(shared_data_dir(), "TFDS_DATA_DIR")
        key, own = hosts.on_leader(prepare_split, "prepare the data")
        examples = Prepared(key, config)
        # Other data may be scored only once, so a cache is not worth the disk.
        return score(model, examples, (cached_inputs if own else raw_inputs)(model, examples))


def decode_all(
    model: Predictor, read: Inputs, indices: range, share: slice = slice(None)
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each index with what the model made of it, for a `share` of the batches."""
    size = min(model.batch_size, len(indices))
    for start in progress("Scoring", range(0, len(indices), size)[share], leave=False, delay=3):
        batch = indices[start : start + size]
        yield from zip(batch, model.run(read(batch), pad_to=size), strict=True)


def score(model: Predictor, examples: Prepared, read: Inputs, quick: bool = False) -> Evaluation:
    """The hosts take the batches in turn. All of them must call this, and all get the result."""
    if jax.process_count() > 1 and not quick:
        hosts.agree(checksum(to_named(model.variables)), "weights")
    # Validation is told no sizes. So it gives no boxes, and no true box can steer a run.
    truths, share = (
        [] if quick else examples.truths,
        slice(jax.process_index(), None, jax.process_count()),
    )
    found = [
        (index, model.answer(decoded, truths[index].size if truths else None))
        for index, decoded in decode_all(model, read, range(len(examples)), share)
    ]
    shares = hosts.exchange(found, "the others' predictions")
    rows = sorted((row for share in shares for row in share), key=lambda row: row[0])
    answers = [Answer(*answer) for _, answer in rows]
    scores = hosts.on_leader(
        lambda: model.scores(answers, examples.texts, quick), "compute the scores"
    )
    scores |= _place_scores(answers, truths)
    return Evaluation(scores, _results(model, examples, answers), answers, examples)


def _place_scores(answers: Sequence[Answer], truths: Sequence[Truth]) -> dict[str, float]:
    pairs = list(zip(answers, truths, strict=False))
    scores: dict[str, float] = {}
    if boxes := [(a.box, true.box, true.size) for a, true in pairs if a.box and true.box]:
        scores |= box_scores(*zip(*boxes, strict=True))
    if points := [(a.points, true.digits, true.size) for a, true in pairs if a.box and true.digits]:
        scores |= point_scores(*zip(*points, strict=True))
    return scores


def _results(model: Predictor, examples: Prepared, answers: list[Answer]) -> list[dict[str, Any]]:
    if isinstance(model, Captioner):  # COCO's results format.
        pairs = zip(examples.ids, answers, strict=True)
        return [{"image_id": key, "caption": answer.text} for key, answer in pairs]
    return [
        {"file": name, "text": answer.text, "confidence": answer.confidence, "label": label}
        | ({"box": answer.box, "points": answer.points} if answer.box else {})
        for name, answer, (label,) in zip(examples.names, answers, examples.texts, strict=True)
    ]
