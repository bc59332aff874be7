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
from cond_attention.data.pixels.crops import Size
from cond_attention.data.pixels.images import open_image
from cond_attention.data.preparation.builder import BadFilesError, CondAttention
from cond_attention.data.preparation.shards import RecordAddress, read_pixels, read_stored
from cond_attention.data.preparation.summary import Example
from cond_attention.data.records import GroundTruth, RecordFormat, Split, TextRegion, chunks, digest
from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.runtime.workers import parallel_map
from cond_attention.storage import buckets
from cond_attention.storage.files import Location, is_url
from cond_attention.storage.locks import file_lock
from cond_attention.storage.sharing import wait_for_path

_COMPLETE = "dataset_info.json"  # The file whose presence marks a prepared split as complete.
_JOB_BYTES = 2**22  # Roughly how many bytes of pixels a worker sends back at a time.


class Prepared:
    """A prepared split, with random access to its images.

    Any host can open it by the key that `prepare` returned, without the raw data.
    """

    def __init__(self, key: str, record_format: RecordFormat, data: ConfigDict) -> None:
        builder = _open_builder(key, record_format, data)
        name = builder.split_name
        metadata = builder.info.metadata
        split = builder.info.splits[name]
        self._record_format = record_format
        self.shape = (data.height, data.width)
        self._shards = list(map(os.fspath, split.filepaths))
        self._shard_starts = np.cumsum([0, *split.shard_lengths])
        self.key = key
        # A hash of the examples that depends on neither their order nor the record format.
        self.identity = digest(metadata["identities"])
        self.names: list[str] = metadata["names"]
        self.ids: list[int | str] = metadata["ids"]
        self.texts: list[list[str]] = metadata["texts"]
        self.contents: list[str] = metadata["contents"]
        self.sizes: list[Size] = metadata["sizes"]  # Of the images, or of the boxes if cropped.
        # Ground truth is stored only for a reader's uncropped photos.
        self.truths = [
            GroundTruth(tuple(size), box, digits, [TextRegion(*x) for x in regions])
            for size, box, digits, regions in metadata["truths"]
        ]
        if problems := metadata["problems"]:
            note(f"Skipped {len(problems)} bad {name} examples, the first because {problems[0]}.")
        for problem in metadata["excused"]:
            note(f"{problem}, and is left out.")

    def __len__(self) -> int:
        return len(self.names)

    def examples(self) -> list[Example]:
        return list(map(Example, self.names, self.texts, self.contents, self.sizes))

    def pixels(self, indices: Sequence[int]) -> UInt8[np.ndarray, "batch height width 3"]:
        return read_pixels(self._record_format, self.shape, self._addresses(indices))

    def pixel_batches(
        self, indices: list[int], batch_size: int = 0, shape: tuple[int, int] | None = None
    ) -> Generator[UInt8[np.ndarray, "batch height width 3"], None, None]:
        """Yields the examples' pixels in batches that are decoded on all cores, for a long pass.

        `shape` overrides the configured height and width, but only for images that are stored as
        files rather than as pixels.
        """
        shape = shape or self.shape
        height, width = shape
        jobs = chunks(
            self._addresses(indices), batch_size or _JOB_BYTES // (3 * height * width) + 1
        )
        return parallel_map(functools.partial(read_pixels, self._record_format, shape), jobs)

    def pictures(self, indices: Sequence[int]) -> Iterator[Image.Image]:
        """Yields the images at their original sizes, and therefore one at a time.

        The images must be stored as files. A one-pass reader's data is stored as resized pixels.
        """
        return (
            open_image(read_stored(self._record_format, address))
            for address in self._addresses(indices)
        )

    def _addresses(self, indices: Sequence[int]) -> list[RecordAddress]:
        """Returns each example's shard, and its position in that shard."""
        shards = np.searchsorted(self._shard_starts, indices, side="right") - 1
        positions = np.subtract(indices, self._shard_starts[shards]).tolist()
        return [
            (self._shards[shard], position)
            for shard, position in zip(shards, positions, strict=True)
        ]


def prepare(
    splits: Mapping[str, Split], record_format: RecordFormat, data: ConfigDict
) -> dict[str, str]:
    """Prepares each split that is not prepared yet, and returns the key of every split.

    It continues after a split with bad files, so that one error message can name them all.
    """
    if 2 * data.trim >= min(data.height, data.width):
        raise InputError("data.trim leaves nothing of data.height or data.width; lower it.")
    keys = {}
    problems = []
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
    """Prepares one split unless an intact copy exists, and uploads it if a bucket is in use.

    TFDS writes into a temporary folder and renames it, so half-written data is never seen.
    """
    local, shared = _folders(key)
    if (shared / _COMPLETE).exists():
        existing = (
            _open_builder(key, record_format, data)
            if is_url(shared)
            else _open_if_intact(key, record_format, data)
        )
        if existing:
            return existing.check_usable()  # It may have been prepared with data.skip_bad.
    with file_lock(local.parents[1] / ".lock"):
        if local.exists() and not _open_if_intact(key, record_format, data):
            note(f"{local} is damaged, and is prepared again.")
            shutil.rmtree(local)
        builder = CondAttention(key, record_format, data.skip_bad)
        try:
            if not builder.is_prepared():  # A job that held the lock earlier may have prepared it.
                builder.build(split)
        except RuntimeError as error:  # This is how ArrayRecord reports a failed write.
            raise InputError(
                f"Could not write in {data_dir()} ({error}); free some disk space, or set "
                "TFDS_DATA_DIR to another disk."
            ) from error
        buckets.upload(local, shared, last=_COMPLETE)
    builder.check_usable()


def _open_if_intact(
    key: str, record_format: RecordFormat, data: ConfigDict
) -> CondAttention | None:
    """Returns the builder of the local copy, or None if that copy is damaged.

    Only the number of examples and the files' sizes are checked. Damage inside a file is detected
    when the record is read.
    """
    try:
        builder = CondAttention(key, record_format, data.skip_bad)
        split = builder.info.splits[builder.split_name]
        count_matches = len(builder.info.metadata["names"]) == split.num_examples
        size_matches = sum(map(os.path.getsize, split.filepaths)) == split.num_bytes
    except Exception:  # TFDS has no single exception type for a damaged file.
        return None
    return builder if count_matches and size_matches else None


def _open_builder(key: str, record_format: RecordFormat, data: ConfigDict) -> CondAttention:
    """Returns the builder of a prepared split, first downloading the split if it is in a bucket."""
    local, shared = _folders(key)
    if not wait_for_path(shared / _COMPLETE, seconds=120):
        raise InputError(f"{shared} has gone; run again to prepare it anew.")
    if is_url(shared):
        with file_lock(local.parent / ".lock"):
            buckets.download(shared, local)
    return CondAttention(key, record_format, data.skip_bad)


def _folders(key: str) -> tuple[Path, Location]:
    """Returns a split's local folder and its shared folder, which differ only with a bucket."""
    relative_path = f"{CondAttention.name}/{key}/{CondAttention.VERSION}"
    return data_dir() / relative_path, shared_data_dir() / relative_path
