"""Prepares a split once, and reads it by index from then on."""

import contextlib
import io
import shutil
from collections.abc import Sequence
from pathlib import Path

import filelock
import numpy as np
import tensorflow_datasets as tfds
from jaxtyping import UInt8
from ml_collections import ConfigDict

from cond_attention.data.builder import BadFilesError, CondAttentionImages
from cond_attention.data.records import Split
from cond_attention.errors import InputError
from cond_attention.runtime.console import note


class Prepared:
    def __init__(self, name: str, split: Split, data: ConfigDict) -> None:
        if not split.size:
            raise InputError(f"{data.path} has no {name} examples; add some or choose other data.")
        builder = _built(name, split, data)
        metadata = builder.info.metadata
        self.names: list[str] = metadata["names"]
        self.texts: list[str] = metadata["texts"]
        self._examples = builder.as_data_source(name)
        if problems := metadata["problems"]:
            note(f"Skipped {len(problems)} bad {name} examples, the first because {problems[0]}.")

    def __len__(self) -> int:
        return len(self.names)

    def pixels(self, indices: Sequence[int]) -> UInt8[np.ndarray, "batch height width 3"]:
        return np.stack([self._examples[int(index)]["pixels"] for index in indices])


def prepare_all(splits: dict[str, Split], data: ConfigDict) -> dict[str, Prepared]:
    """Goes on after a split with bad files, so that one message names them all."""
    prepared, problems = {}, []
    for name, split in splits.items():
        try:
            prepared[name] = Prepared(name, split, data)
        except BadFilesError as error:
            problems += error.problems
    if problems:
        raise BadFilesError(problems)
    return prepared


def _built(name: str, split: Split, data: ConfigDict) -> CondAttentionImages:
    """tfds writes into a temporary folder and renames it, so half-written data is never found."""
    builder = CondAttentionImages(name, split, data)
    folder = Path(builder.data_dir)
    if builder.is_prepared() and builder.info.metadata:
        return builder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.parent / ".lock"):
        for remains in folder.parent.glob("*incomplete*"):
            shutil.rmtree(remains)
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        try:
            with contextlib.redirect_stdout(io.StringIO()):  # tfds announces a download.
                CondAttentionImages(name, split, data).download_and_prepare(download_config=config)
        except RuntimeError as error:  # How ArrayRecord reports a failed write.
            raise InputError(
                f"Could not write {folder.parent} ({error}); free some disk space, or set "
                "TFDS_DATA_DIR to another disk."
            ) from error
    return CondAttentionImages(name, split, data)
