"""Prepares a split once, and reads it by index from then on."""

import functools
import os
import shutil
from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from ml_collections import ConfigDict
from PIL import Image

from cond_attention.data.folders import data_dir, shared_data_dir
from cond_attention.data.pixels.images import open_image
from cond_attention.data.preparation.builder import BadFilesError, CondAttention
from cond_attention.data.preparation.shards import Place, read_pixels, read_stored
from cond_attention.data.preparation.summary import Example
from cond_attention.data.records import GroundTruth, RecordFormat, Split, chunks, digest
from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.runtime.workers import parallel_map
from cond_attention.storage import buckets
from cond_attention.storage.files import Location, is_url
from cond_attention.storage.locks import file_lock
from cond_attention.storage.sharing import appears

_COMPLETE = "dataset_info.json"
_JOB_BYTES = 2**22  # Of the pixels that a worker sends back at a time.


class Prepared:
    """Any host can open what `prepare` made, by its key. It needs no raw data."""

    def __init__(self, key: str, record_format: RecordFormat, data: ConfigDict) -> None:
        builder = _opened(key, record_format, data)
        name, metadata = builder.split_name, builder.info.metadata
        split = builder.info.splits[name]
        self._record_format, self.shape = record_format, (data.height, data.width)
        self._shards = list(map(os.fspath, split.filepaths))
        self._starts = np.cumsum([0, *split.shard_lengths])
        self.key, self.identity = key, digest(metadata["identities"])
        self.names: list[str] = metadata["names"]
        self.ids: list[int | str] = metadata["ids"]
        self.texts: list[list[str]] = metadata["texts"]
        self.contents: list[str] = metadata["contents"]
        self._sizes = metadata["sizes"]
        # Only a reader's whole photos have these.
        self.truths = [GroundTruth(tuple(size), *rest) for size, *rest in metadata["truths"]]
        if problems := metadata["problems"]:
            note(f"Skipped {len(problems)} bad {name} examples, the first because {problems[0]}.")
        for problem in metadata["excused"]:
            note(f"{problem}, and is left out.")

    def __len__(self) -> int:
        return len(self.names)

    def examples(self) -> list[Example]:
        return list(map(Example, self.names, self.texts, self.contents, self._sizes))

    def pixels(self, indices: Sequence[int]) -> UInt8[np.ndarray, "batch height width 3"]:
        return read_pixels(self._record_format, self.shape, self._places(indices))

    def pixel_batches(
        self, indices: list[int], batch_size: int = 0, shape: tuple[int, int] | None = None
    ) -> Generator[UInt8[np.ndarray, "batch height width 3"], None, None]:
        """A long pass, decoded on all cores. Photos can be had in any shape."""
        height, width = shape = shape or self.shape
        jobs = chunks(self._places(indices), batch_size or _JOB_BYTES // (3 * height * width) + 1)
        return parallel_map(functools.partial(read_pixels, self._record_format, shape), jobs)

    def pictures(self, indices: Sequence[int]) -> Iterator[Image.Image]:
        """At their own size, so one at a time. A one-pass reader's data has none."""
        return (
            open_image(read_stored(self._record_format, place)) for place in self._places(indices)
        )

    def _places(self, indices: Sequence[int]) -> list[Place]:
        shards = np.searchsorted(self._starts, indices, side="right") - 1
        positions = np.subtract(indices, self._starts[shards]).tolist()
        return [(self._shards[s], position) for s, position in zip(shards, positions, strict=True)]


def prepare(
    splits: Mapping[str, Split], record_format: RecordFormat, data: ConfigDict
) -> dict[str, str]:
    """The key of each. Goes on after a split with bad files, so that one message names them all."""
    if 2 * data.trim >= min(data.height, data.width):
        raise InputError("data.trim leaves nothing of data.height or data.width; lower it.")
    keys, problems = {}, []
    for name, split in splits.items():
        if not split.size:
            raise InputError(f"{data.path} has no {name} examples; add some, or use other data.")
        keys[name] = f"{name}_{digest([(split.fingerprint, record_format)])}"
        try:
            _build(keys[name], split, record_format, data)
        except BadFilesError as error:
            problems += error.problems
    if problems:
        raise BadFilesError(problems)
    return keys


def _build(key: str, split: Split, record_format: RecordFormat, data: ConfigDict) -> None:
    """tfds writes into a temporary folder and renames it, so half-written data is never found."""
    local, shared = _folders(key)
    if (shared / _COMPLETE).exists():
        found = (
            _opened(key, record_format, data)
            if is_url(shared)
            else _if_whole(key, record_format, data)
        )
        if found:
            return found.check_usable()  # It may have been made with data.skip_bad.
    with file_lock(local.parents[1] / ".lock"):
        if local.exists() and not _if_whole(key, record_format, data):
            note(f"{local} is damaged, and is prepared again.")
            shutil.rmtree(local)
        builder = CondAttention(key, record_format, data.skip_bad)
        try:
            if not builder.is_prepared():  # By a job that had the lock before this one.
                builder.build(split)
        except RuntimeError as error:  # How ArrayRecord reports a failed write.
            raise InputError(
                f"Could not write in {data_dir()} ({error}); free some disk space, or set "
                "TFDS_DATA_DIR to another disk."
            ) from error
        buckets.upload(local, shared, last=_COMPLETE)
    builder.check_usable()


def _if_whole(key: str, record_format: RecordFormat, data: ConfigDict) -> CondAttention | None:
    """The local copy, judged by its files' sizes. Damage inside one shows when it is read."""
    try:
        builder = CondAttention(key, record_format, data.skip_bad)
        split = builder.info.splits[builder.split_name]
        listed = len(builder.info.metadata["names"]) == split.num_examples
        sized = sum(map(os.path.getsize, split.filepaths)) == split.num_bytes
    except Exception:  # tfds has no one exception for a damaged file.
        return None
    return builder if listed and sized else None


def _opened(key: str, record_format: RecordFormat, data: ConfigDict) -> CondAttention:
    local, shared = _folders(key)
    if not appears(shared / _COMPLETE, seconds=120):
        raise InputError(f"{shared} has gone; run again to prepare it anew.")
    if is_url(shared):
        with file_lock(local.parent / ".lock"):
            buckets.download(shared, local)
    return CondAttention(key, record_format, data.skip_bad)


def _folders(key: str) -> tuple[Path, Location]:
    inside = f"{CondAttention.name}/{key}/{CondAttention.VERSION}"
    return data_dir() / inside, shared_data_dir() / inside
