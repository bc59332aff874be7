"""One raw array on disk for each image: a frozen encoder's features, or pixels."""

import contextlib
import itertools
import math
import os
import threading
import zlib
from collections.abc import Callable, Generator, Sequence

import jax
import numpy as np
from jaxtyping import Shaped

from cond_attention.errors import InputError
from cond_attention.runtime import hosts
from cond_attention.runtime.console import note, progress
from cond_attention.storage import buckets
from cond_attention.storage.files import Location, check_space, remove_partials, write_atomically
from cond_attention.storage.locks import file_lock
from cond_attention.storage.sharing import appears

Rows = Shaped[np.ndarray, "batch *shape"]
# Yields the rows of these indices in order, in batches of any size.
Maker = Callable[[list[int]], Generator[Rows, None, None]]
_SHARD_ROWS = 256
_CHECKSUM_BYTES = 4


class RowCache:
    """The rows are in shards. Each is whole or absent, and any host can make it.

    Each row is followed by its checksum. A shard that fails one when it is read is made again.
    """

    def __init__(
        self, folder: Location, count: int, row: jax.ShapeDtypeStruct, make: Maker, title: str
    ) -> None:
        self._make, self._title, self._repairing = make, title, threading.Lock()
        self._folder, self._local, self._row = folder, buckets.mirror(folder), row
        self._row_bytes = row.dtype.itemsize * math.prod(row.shape) + _CHECKSUM_BYTES
        starts = range(0, count, _SHARD_ROWS)
        self._shards = {f"{start}.rows": range(count)[start:][:_SHARD_ROWS] for start in starts}

    def fill(self) -> None:
        """The hosts share out the missing shards. All of them must call this."""
        with contextlib.ExitStack() as stack:
            # Another run may be making the same rows.
            if hosts.is_leader() and self._missing() and stack.enter_context(self._lock()):
                remove_partials(self._local)
            missing = hosts.on_leader(self._missing, "list the cache")
            absent = missing if self._local == self._folder else self._missing(self._local)
            needed = self._row_bytes * sum(len(self._shards[name]) for name in absent)
            check_space(self._local.parent, needed, "The cache")
            if share := missing[jax.process_index() :: jax.process_count()]:
                self._write(share)
            hosts.all_gather(None, "the others to fill the cache")
        if not all(appears(self._folder / name, seconds=120) for name in missing):
            raise InputError(f"Files in {self._folder} have gone; run again to make them anew.")
        if self._local != self._folder:
            with self._lock():
                buckets.download(self._folder, self._local)

    def _write(self, names: list[str]) -> None:
        indices = [index for name in names for index in self._shards[name]]
        with contextlib.closing(self._make(indices)) as batches:
            every = itertools.chain.from_iterable(batches)
            rows = iter(progress(self._title, every, total=len(indices), unit="image", smoothing=0))
            for name in names:
                parts = []
                for index, row in zip(self._shards[name], rows, strict=False):
                    parts += [content := row.tobytes(), _checksum(content, index)]
                write_atomically(self._folder / name, b"".join(parts))
            next(rows, None)  # Ends the bar.

    def read(self, indices: Sequence[int]) -> Rows:
        rows = np.empty((len(indices), *self._row.shape), self._row.dtype)
        for row, index in zip(rows, map(int, indices), strict=True):
            content = memoryview(row.reshape(-1).view(np.uint8))
            if not self._read_into(content, index):
                self._repair(content, index)
        return rows

    def _read_into(self, content: memoryview, index: int) -> bool:
        """Returns whether the row is whole."""
        path = os.path.join(self._local, _shard_of(index))
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
            file.seek(index % _SHARD_ROWS * self._row_bytes)
            file.readinto(content)
            return file.read(_CHECKSUM_BYTES) == _checksum(content, index)
        return False

    def _repair(self, content: memoryview, index: int) -> None:
        with self._repairing:
            if self._read_into(content, index):  # Another thread has repaired it.
                return
            path = self._local / (name := _shard_of(index))
            note(f"{path} is damaged, and is made again.")
            self._write([name])
            if self._local != self._folder:
                write_atomically(path, (self._folder / name).read_bytes())
            if not self._read_into(content, index):
                raise InputError(f"{path} does not keep what is written to it; check that disk.")

    def _lock(self) -> contextlib.AbstractContextManager[bool]:
        return file_lock(self._local.with_name(f"{self._local.name}.lock"))

    def _missing(self, folder: Location | None = None) -> list[str]:
        """A shard of the wrong size was cut short by something else than us."""
        files = buckets.children(folder or self._folder)
        sizes = {file.name: buckets.size(file) for file in files if file.name in self._shards}
        wanted = {name: len(rows) * self._row_bytes for name, rows in self._shards.items()}
        return [name for name in wanted if sizes.get(name) != wanted[name]]


def _shard_of(index: int) -> str:
    return f"{index - index % _SHARD_ROWS}.rows"


def _checksum(content: bytes | memoryview, index: int) -> bytes:
    """It starts from the row's index, so that a row in the wrong place fails too."""
    return zlib.crc32(content, index + 1).to_bytes(_CHECKSUM_BYTES)
