"""The TFDS builder that turns any split of records into ArrayRecord files, without TensorFlow.

Shards are written on all cores into a folder of unfinished work, each named by a hash of its
content. So the next run reuses the shards of a run that was interrupted or that met a bad file.
"""

import contextlib
import functools
import io
import json
import math
import shutil
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from cond_attention.data.folders import data_dir, downloads_dir
from cond_attention.data.preparation.shards import COLUMNS, features, listing_path, write_shard
from cond_attention.data.records import Piece, RecordFormat, Split, digest
from cond_attention.errors import InputError
from cond_attention.runtime.console import progress
from cond_attention.runtime.workers import parallel_map
from cond_attention.storage.files import check_space, remove_partials


class BadFilesError(InputError):
    """Some examples cannot be used. `problems` has a message for each of them."""

    def __init__(self, problems: list[str]) -> None:
        self.problems = problems
        more = f"; and {len(problems) - 50} more" if len(problems) > 50 else ""
        super().__init__(
            f"{len(problems)} of the examples cannot be used: {'; '.join(problems[:50])}{more}. "
            "Repair or remove them, or train with --config.data.skip_bad=True."
        )


class CondAttention(tfds.core.dataset_builder.FileReaderBuilder):
    """Builds one split, under a key that changes with its files and its record format.

    The records hold the images. Names and labels are in the metadata, so that they can be read
    without the images.
    """

    VERSION = tfds.core.Version("2.1.0")

    def __init__(self, key: str, record_format: RecordFormat, skip_bad: bool) -> None:
        self.split_name = key.partition("_")[0]
        self.record_format = record_format
        self._skip_bad = skip_bad
        config = tfds.core.BuilderConfig(name=key)
        super().__init__(data_dir=data_dir(), config=config, file_format="array_record")

    def check_usable(self) -> None:
        """Raises an error if the split is empty, or has bad examples that may not be skipped."""
        metadata = self.info.metadata
        if not metadata["names"] or (metadata["problems"] and not self._skip_bad):
            raise BadFilesError(metadata["problems"] or metadata["excused"])

    def build(self, split: Split) -> None:
        """Writes any missing shards, and assembles the split from all of its shards.

        The caller must hold the lock on the builder's folder.
        """
        split_folder = Path(self.data_path).parent
        unfinished = split_folder.parent / "unfinished"
        for leftover in split_folder.glob("*incomplete*"):
            shutil.rmtree(leftover)
        jobs = []
        for index, piece in enumerate(split.pieces):
            shard_hash = digest([(self.record_format, COLUMNS, index, piece.fingerprint)])
            jobs.append((piece, unfinished / f"{shard_hash}.shard"))
        remove_partials(unfinished)
        self._write_missing(jobs)
        self._shards: dict[Path, int] = {}  # The number of records in each shard.
        self.info.metadata.update({column: [] for column in COLUMNS})
        for _, shard in jobs:
            listing = json.loads(listing_path(shard).read_bytes())
            self._shards[shard] = len(listing["names"])
            for column in COLUMNS:
                self.info.metadata[column] += listing[column]
        self.check_usable()
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS would announce a download.
            self.download_and_prepare(download_dir=downloads_dir(), download_config=config)

    def _write_missing(self, jobs: list[tuple[Piece, Path]]) -> None:
        """Writes the shards that no earlier run completed, in parallel."""
        missing = [job for job in jobs if not (listing_path(job[1]).exists() and job[1].exists())]
        total = sum(piece.size for piece, _ in jobs)
        remaining = sum(piece.size for piece, _ in missing)
        if self.record_format.shape:
            needed_bytes = remaining * 3 * math.prod(self.record_format.shape)
        else:
            needed_bytes = sum(piece.file_bytes for piece, _ in missing)
        title = f"Preparing {self.split_name}"
        check_space(data_dir(), needed_bytes, title)
        with progress(
            title, total=total, initial=total - remaining, unit="image", smoothing=0
        ) as bar:
            written = parallel_map(functools.partial(write_shard, self.record_format), missing)
            for (piece, _), _ in zip(missing, written, strict=True):
                bar.update(piece.size)

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            features=features(self.record_format),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        """Moves the shards to TFDS's file names, in a folder that TFDS renames when complete."""
        template = self._get_filename_template(self.split_name)
        size = 0
        paths = template.sharded_filepaths(len(self._shards))
        for shard, path in zip(self._shards, paths, strict=True):
            listing_path(shard).unlink()
            size += shard.replace(path).stat().st_size
        split = tfds.core.SplitInfo(self.split_name, list(self._shards.values()), size, template)
        self.info.set_splits(tfds.core.SplitDict([split]))
