"""A disk cache of one raw array, or row, for each image: its pixels or its encoder features."""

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
from cond_attention.storage.sharing import wait_for_path

Rows = Shaped[np.ndarray, "batch *shape"]
# A function that computes the rows for the given indices, and yields them in order, in batches of
# any size.
RowGenerator = Callable[[list[int]], Generator[Rows, None, None]]
_SHARD_ROWS = 256
_CHECKSUM_BYTES = 4


class RowCache:
    """Stores `count` rows of the same shape and dtype, in shards that any host can compute.

    Shards are written atomically. Each row is followed by its checksum, and a shard is computed
    again if a row fails its checksum when it is read. `title` labels the progress bar.
    """

    def __init__(
        self,
        folder: Location,
        count: int,
        row: jax.ShapeDtypeStruct,
        make: RowGenerator,
        title: str,
    ) -> None:
        self._make = make
        self._title = title
        self._repair_lock = threading.Lock()
        self._folder = folder
        self._local = buckets.mirror(folder)  # The same as `folder`, unless that is in a bucket.
        self._row = row
        self._row_bytes = row.dtype.itemsize * math.prod(row.shape) + _CHECKSUM_BYTES
        starts = range(0, count, _SHARD_ROWS)
        # The row indices of each shard, by file name.
        self._shards = {f"{start}.rows": range(count)[start:][:_SHARD_ROWS] for start in starts}

    def fill(self) -> None:
        """Computes the missing shards, divided among the hosts. Every host must call this."""
        with contextlib.ExitStack() as stack:
            # The leader takes the lock, because another run may be computing the same rows.
            if hosts.is_leader() and self._missing_shards() and stack.enter_context(self._lock()):
                remove_partials(self._local)
            missing = hosts.on_leader(self._missing_shards, "list the cache")
            missing_locally = (
                missing if self._local == self._folder else self._missing_shards(self._local)
            )
            needed_bytes = self._row_bytes * sum(
                len(self._shards[name]) for name in missing_locally
            )
            check_space(self._local.parent, needed_bytes, "The cache")
            if host_shards := missing[jax.process_index() :: jax.process_count()]:
                self._write_shards(host_shards)
            hosts.all_gather(None, "the others to fill the cache")
        if not all(wait_for_path(self._folder / name, seconds=120) for name in missing):
            raise InputError(f"Files in {self._folder} have gone; run again to make them anew.")
        if self._local != self._folder:
            with self._lock():
                buckets.download(self._folder, self._local)

    def _write_shards(self, names: list[str]) -> None:
        indices = [index for name in names for index in self._shards[name]]
        with contextlib.closing(self._make(indices)) as batches:
            all_rows = itertools.chain.from_iterable(batches)
            rows = iter(
                progress(self._title, all_rows, total=len(indices), unit="image", smoothing=0)
            )
            for name in names:
                parts = []
                for index, row in zip(self._shards[name], rows, strict=False):
                    content = row.tobytes()
                    parts += [content, _checksum(content, index)]
                write_atomically(self._folder / name, b"".join(parts))
            next(rows, None)  # Exhausting the iterator finishes the progress bar.

    def read(self, indices: Sequence[int]) -> Rows:
        """Returns a batch of the rows at these indices, repairing any damaged shard."""
        rows = np.empty((len(indices), *self._row.shape), self._row.dtype)
        for row, index in zip(rows, map(int, indices), strict=True):
            content = memoryview(row.reshape(-1).view(np.uint8))
            if not self._read_into(content, index):
                self._repair(content, index)
        return rows

    def _read_into(self, content: memoryview, index: int) -> bool:
        """Reads a row into `content`, and returns whether the row exists and is intact."""
        path = os.path.join(self._local, _shard_of(index))
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
            file.seek(index % _SHARD_ROWS * self._row_bytes)
            file.readinto(content)
            return file.read(_CHECKSUM_BYTES) == _checksum(content, index)
        return False

    def _repair(self, content: memoryview, index: int) -> None:
        """Computes a damaged row's shard again, and reads the row into `content`."""
        with self._repair_lock:
            if self._read_into(content, index):  # Another thread has repaired it.
                return
            name = _shard_of(index)
            path = self._local / name
            note(f"{path} is damaged, and is made again.")
            self._write_shards([name])
            if self._local != self._folder:
                write_atomically(path, (self._folder / name).read_bytes())
            if not self._read_into(content, index):
                raise InputError(f"{path} does not keep what is written to it; check that disk.")

    def _lock(self) -> contextlib.AbstractContextManager[bool]:
        return file_lock(self._local.with_name(f"{self._local.name}.lock"))

    def _missing_shards(self, folder: Location | None = None) -> list[str]:
        """Returns the names of the shards that are absent or have the wrong size.

        Shards are written atomically, so a wrong size means that something else truncated the file.
        """
        files = buckets.children(folder or self._folder)
        sizes = {file.name: buckets.size(file) for file in files if file.name in self._shards}
        expected_sizes = {name: len(rows) * self._row_bytes for name, rows in self._shards.items()}
        return [name for name in expected_sizes if sizes.get(name) != expected_sizes[name]]


def _shard_of(index: int) -> str:
    return f"{index - index % _SHARD_ROWS}.rows"


def _checksum(content: bytes | memoryview, index: int) -> bytes:
    """Returns a row's CRC-32, seeded with its index so that a misplaced row also fails."""
    return zlib.crc32(content, index + 1).to_bytes(_CHECKSUM_BYTES)
