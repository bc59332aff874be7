"""The tfds builder that turns any split of records into ArrayRecord files. No TensorFlow.

Shards are written on all cores into a folder of unfinished work, each under a hash of what it
holds. So a run that was stopped, or that met a bad file, leaves them for the next.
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
from cond_attention.data.preparation.shards import COLUMNS, features, listing_of, write_shard
from cond_attention.data.records import Piece, RecordFormat, Split, digest
from cond_attention.errors import InputError
from cond_attention.runtime.console import progress
from cond_attention.runtime.workers import parallel_map
from cond_attention.storage.files import check_space, remove_partials


class BadFilesError(InputError):
    def __init__(self, problems: list[str]) -> None:
        self.problems = problems
        more = f"; and {len(problems) - 50} more" * (len(problems) > 50)
        super().__init__(
            f"{len(problems)} of the examples cannot be used: {'; '.join(problems[:50])}{more}. "
            "Repair or remove them, or train with --config.data.skip_bad=True."
        )


class CondAttention(tfds.core.dataset_builder.FileReaderBuilder):
    """One split, under a name that changes with its files and with the settings that it used.

    The records hold the images. Names and labels are in the metadata, to be read without them.
    """

    VERSION = tfds.core.Version("2.1.0")

    def __init__(self, key: str, record_format: RecordFormat, skip_bad: bool) -> None:
        self.split_name, self.record_format, self._skip_bad = (
            key.partition("_")[0],
            record_format,
            skip_bad,
        )
        config = tfds.core.BuilderConfig(name=key)
        super().__init__(data_dir=data_dir(), config=config, file_format="array_record")

    def check_usable(self) -> None:
        metadata = self.info.metadata
        if not metadata["names"] or (metadata["problems"] and not self._skip_bad):
            raise BadFilesError(metadata["problems"] or metadata["excused"])

    def build(self, split: Split) -> None:
        """The caller holds the lock of the builder's folder."""
        home = Path(self.data_path).parent
        unfinished = home.parent / "unfinished"
        for remains in home.glob("*incomplete*"):
            shutil.rmtree(remains)
        jobs = [
            (
                piece,
                unfinished
                / f"{digest([(self.record_format, COLUMNS, index, piece.fingerprint)])}.shard",
            )
            for index, piece in enumerate(split.pieces)
        ]
        remove_partials(unfinished)
        self._write_missing(jobs)
        self._shards: dict[Path, int] = {}
        self.info.metadata.update({column: [] for column in COLUMNS})
        for _, shard in jobs:
            listing = json.loads(listing_of(shard).read_bytes())
            self._shards[shard] = len(listing["names"])
            for column in COLUMNS:
                self.info.metadata[column] += listing[column]
        self.check_usable()
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        with contextlib.redirect_stdout(io.StringIO()):  # tfds announces a download.
            self.download_and_prepare(download_dir=downloads_dir(), download_config=config)

    def _write_missing(self, jobs: list[tuple[Piece, Path]]) -> None:
        missing = [job for job in jobs if not (listing_of(job[1]).exists() and job[1].exists())]
        total, left = (sum(piece.size for piece, _ in some) for some in (jobs, missing))
        needed = sum(piece.file_bytes for piece, _ in missing)
        needed = (
            left * 3 * math.prod(self.record_format.shape) if self.record_format.shape else needed
        )
        title = f"Preparing {self.split_name}"
        check_space(data_dir(), needed, title)
        with progress(title, total=total, initial=total - left, unit="image", smoothing=0) as bar:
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
        """Gives the shards tfds's names, in a folder that tfds renames once it is whole."""
        template, size = self._get_filename_template(self.split_name), 0
        paths = template.sharded_filepaths(len(self._shards))
        for shard, path in zip(self._shards, paths, strict=True):
            listing_of(shard).unlink()
            size += shard.replace(path).stat().st_size
        split = tfds.core.SplitInfo(self.split_name, list(self._shards.values()), size, template)
        self.info.set_splits(tfds.core.SplitDict([split]))
