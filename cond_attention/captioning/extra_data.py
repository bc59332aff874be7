"""Adds further images to a captioner's training split: `data.extra` and `data.blanks`."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from ml_collections import ConfigDict

from cond_attention.captioning.datasets.blanks import blank
from cond_attention.captioning.datasets.sources import open_training_only
from cond_attention.data.preparation.prepared import Prepared, prepare
from cond_attention.data.records import RecordFormat, Split, synthetic_source
from cond_attention.runtime import hosts
from cond_attention.runtime.console import note


def prepare_extra(data: ConfigDict) -> list[Prepared]:
    """Prepares each data set in `data.extra`, and then the blank pictures if there are any."""

    def keys() -> list[str]:
        splits: list[Split] = [open_training_only(path, data) for path in data.extra]
        if data.blanks:
            splits.append(synthetic_source(blank, data.blanks).open("train"))
        return [prepare({"train": split}, RecordFormat(), data)["train"] for split in splits]

    prepared_keys = hosts.on_leader(keys, "prepare the extra data")
    return [Prepared(key, RecordFormat(), data) for key in prepared_keys]


def extra_captions(extra: Sequence[Prepared], held_out: Iterable[Prepared]) -> list[list[str]]:
    """Returns each extra image's captions, or none if it is also a validation or test image."""
    unseen = set(itertools.chain.from_iterable(split.contents for split in held_out))
    contents = [content for part in extra for content in part.contents]
    texts = [captions for part in extra for captions in part.texts]
    leaked = np.isin(contents, list(unseen))
    if leaked.any():
        note(f"{leaked.sum()} images of data.extra are validation or test images, and are skipped.")
    return [[] if skip else captions for captions, skip in zip(texts, leaked, strict=True)]
