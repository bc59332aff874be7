"""Prepares a split once, and reads it by index from then on."""

import functools
import os
from collections.abc import Generator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from ml_collections import ConfigDict
from PIL import Image

from cond_attention.data.builder import (
    BadFilesError,
    CondAttentionCaptioning,
    CondAttentionPhotos,
    CondAttentionReading,
    SplitBuilder,
)
from cond_attention.data.folders import data_dir, shared_data_dir
from cond_attention.data.images import open_image
from cond_attention.data.records import Split, Truth, stretches
from cond_attention.data.shards import Place, read_pixels, read_stored
from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.runtime.workers import on_all_cores
from cond_attention.storage import buckets
from cond_attention.storage.files import Location, is_url
from cond_attention.storage.locks import file_lock
from cond_attention.storage.sharing import appears

_COMPLETE = "dataset_info.json"
_JOB_BYTES = 2**22  # Of the pixels that a worker sends back at a time.


class Prepared:
    """Any host can open what `prepare` made, by its key. It needs no raw data."""

    def __init__(self, key: str, config: ConfigDict) -> None:
        builder = _opened(key, config)
        name, metadata = builder.split_name, builder.info.metadata
        split = builder.info.splits[name]
        self._form, self._shape = builder.form, (config.data.height, config.data.width)
        self._shards = list(map(os.fspath, split.filepaths))
        self._starts = np.cumsum([0, *split.shard_lengths])
        self.key = key
        self.names: list[str] = metadata["names"]
        self.ids: list[int | str] = metadata["ids"]
        self.texts: list[list[str]] = metadata["texts"]
        # Only a reader's whole photos have these.
        self.truths = [Truth(tuple(size), *rest) for size, *rest in metadata["truths"]]
        if problems := metadata["problems"]:
            note(f"Skipped {len(problems)} bad {name} examples, the first because {problems[0]}.")
        for problem in metadata["excused"]:
            note(f"{problem}, as in many copies of COCO, and is left out.")

    def __len__(self) -> int:
        return len(self.names)

    def pixels(self, indices: Sequence[int]) -> UInt8[np.ndarray, "batch height width 3"]:
        return read_pixels(self._form, self._shape, self._places(indices))

    def pixel_batches(
        self, indices: list[int], batch_size: int = 0, shape: tuple[int, int] | None = None
    ) -> Generator[UInt8[np.ndarray, "batch height width 3"], None, None]:
        """A long pass, decoded on all cores. Photos can be had in any shape."""
        height, width = shape = shape or self._shape
        jobs = stretches(
            self._places(indices), batch_size or _JOB_BYTES // (3 * height * width) + 1
        )
        return on_all_cores(functools.partial(read_pixels, self._form, shape), jobs)

    def pictures(self, indices: Sequence[int]) -> list[Image.Image]:
        """At their own size. A one-pass reader's data has none."""
        return [open_image(read_stored(self._form, place)) for place in self._places(indices)]

    def _places(self, indices: Sequence[int]) -> list[Place]:
        shards = np.searchsorted(self._starts, indices, side="right") - 1
        positions = np.subtract(indices, self._starts[shards]).tolist()
        return [(self._shards[s], position) for s, position in zip(shards, positions, strict=True)]


def prepare(name: str, split: Split, config: ConfigDict) -> str:
    """tfds writes into a temporary folder and renames it, so half-written data is never found."""
    if not split.size:
        raise InputError(f"{config.data.path} has no {name} examples; add some, or use other data.")
    key = _kind(config).key(name, split, config.data)
    local, shared = _folders(key, config)
    if not (shared / _COMPLETE).exists():
        with file_lock(local.parents[1] / ".lock"):
            _build(key, split, config)
            buckets.upload(local, shared, last=_COMPLETE)
    _opened(key, config).check_usable()  # It may have been prepared with data.skip_bad.
    return key


def _build(key: str, split: Split, config: ConfigDict) -> None:
    builder = _kind(config)(key, config.data)
    try:
        if not builder.is_prepared():  # By a job that had the lock before this one.
            builder.build(split)
    except RuntimeError as error:  # How ArrayRecord reports a failed write.
        raise InputError(
            f"Could not write in {data_dir()} ({error}); free some disk space, or set "
            "TFDS_DATA_DIR to another disk."
        ) from error


def _opened(key: str, config: ConfigDict) -> SplitBuilder:
    local, shared = _folders(key, config)
    if not appears(shared / _COMPLETE, seconds=120):
        raise InputError(f"{shared} has gone; run again to prepare it anew.")
    if is_url(shared):
        with file_lock(local.parent / ".lock"):
            buckets.download(shared, local)
    return _kind(config)(key, config.data)


def prepare_all(splits: dict[str, Split], config: ConfigDict) -> dict[str, str]:
    """Goes on after a split with bad files, so that one message names them all."""
    if 2 * config.data.trim >= min(config.data.height, config.data.width):
        raise InputError("data.trim leaves nothing of data.height or data.width; lower it.")
    keys, problems = {}, []
    for name, split in splits.items():
        try:
            keys[name] = prepare(name, split, config)
        except BadFilesError as error:
            problems += error.problems
    if problems:
        raise BadFilesError(problems)
    return keys


def _kind(config: ConfigDict) -> type[SplitBuilder]:
    if config.task == "captioning":
        return CondAttentionCaptioning
    return CondAttentionPhotos if config.locator.name else CondAttentionReading


def _folders(key: str, config: ConfigDict) -> tuple[Path, Location]:
    kind = _kind(config)
    inside = f"{kind.name}/{key}/{kind.VERSION}"
    return data_dir() / inside, shared_data_dir() / inside
