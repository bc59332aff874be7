"""Prepares a split once, and reads it by index from then on."""

import contextlib
import functools
import io
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import filelock
import numpy as np
import tensorflow_datasets as tfds
from jaxtyping import UInt8
from ml_collections import ConfigDict

from cond_attention.data.builder import (
    BadFilesError,
    CondAttentionCaptioning,
    CondAttentionReading,
    SplitBuilder,
)
from cond_attention.data.records import Split
from cond_attention.errors import InputError
from cond_attention.runtime.console import note, say


class Prepared:
    def __init__(self, name: str, split: Split, config: ConfigDict) -> None:
        if not split.size:
            raise InputError(
                f"{config.data.path} has no {name} examples; add some, or use other data."
            )
        kind = CondAttentionReading if config.task == "reading" else CondAttentionCaptioning
        self._builder = _built(functools.partial(kind, name, split, config.data))
        self._examples = self._builder.as_data_source(name)
        metadata = self._builder.info.metadata
        self.key: str = self._builder.builder_config.name
        self.names: list[str] = metadata["names"]
        self.ids: list[int | str] = metadata["ids"]
        self.texts: list[list[str]] = metadata["texts"]
        if problems := metadata["problems"]:
            note(f"Skipped {len(problems)} bad {name} examples, the first because {problems[0]}.")

    def __len__(self) -> int:
        return len(self.names)

    def pixels(self, indices: Sequence[int]) -> UInt8[np.ndarray, "batch height width 3"]:
        return np.stack([self._builder.pixels(self._examples[int(i)]["image"]) for i in indices])


def prepare_all(splits: dict[str, Split], config: ConfigDict) -> dict[str, Prepared]:
    """Goes on after a split with bad files, so that one message names them all."""
    if 2 * config.data.trim >= min(config.data.height, config.data.width):
        raise InputError("data.trim leaves nothing of data.height or data.width; lower it.")
    prepared, problems = {}, []
    for name, split in splits.items():
        try:
            prepared[name] = Prepared(name, split, config)
        except BadFilesError as error:
            problems += error.problems
    if problems:
        raise BadFilesError(problems)
    say("Images: " + ", ".join(f"{len(examples)} {name}" for name, examples in prepared.items()))
    return prepared


def _built(make: Callable[[], SplitBuilder]) -> SplitBuilder:
    """tfds writes into a temporary folder and renames it, so half-written data is never found."""
    builder = make()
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
                make().download_and_prepare(download_config=config)
        except RuntimeError as error:  # How ArrayRecord reports a failed write.
            raise InputError(
                f"Could not write {folder.parent} ({error}); free some disk space, or set "
                "TFDS_DATA_DIR to another disk."
            ) from error
    return make()
