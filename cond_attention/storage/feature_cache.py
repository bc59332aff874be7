"""A frozen encoder's features on disk, in 16 bits, read a batch at a time."""

import math
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import filelock
import numpy as np
from jaxtyping import Float16

from cond_attention.errors import InputError
from cond_attention.runtime.console import progress

Rows = Float16[np.ndarray, "batch *shape"]


class FeatureCache:
    """One raw row for each image, in order. The file is complete when it has its full size."""

    def __init__(self, path: Path, count: int, shape: tuple[int, ...]) -> None:
        self._path, self._count, self._shape = path, count, shape
        self._row_bytes = 2 * math.prod(shape)

    def fill(self, encode_from: Callable[[int], Iterator[Rows]], batch_size: int) -> None:
        """Computes the missing rows. An interrupted fill goes on from its last whole batch."""
        if self._rows() == self._count:
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{self._path}.lock"):
            if self._rows() == self._count:  # Another run has just filled it.
                return
            start = self._rows() // batch_size * batch_size
            self._check_space((self._count - start) * self._row_bytes)
            bar = progress("Encoding", total=self._count, initial=start, unit="image")
            with bar, self._path.open("ab") as file:
                file.truncate(start * self._row_bytes)
                for rows in encode_from(start):
                    file.write(rows.astype("<f2").tobytes())
                    bar.update(len(rows))

    def read(self, indices: Sequence[int]) -> Rows:
        size = self._row_bytes
        with self._path.open("rb", buffering=0) as file:
            rows = [os.pread(file.fileno(), size, int(index) * size) for index in indices]
        return np.frombuffer(b"".join(rows), "<f2").reshape(len(rows), *self._shape)

    def _rows(self) -> int:
        return self._path.stat().st_size // self._row_bytes if self._path.exists() else 0

    def _check_space(self, needed: int) -> None:
        if needed > (free := shutil.disk_usage(self._path.parent).free):
            raise InputError(
                f"The features need {needed / 1e9:.1f} GB in {self._path.parent}, which has "
                f"{free / 1e9:.1f} GB; free some space, or set TFDS_DATA_DIR to another disk."
            )
