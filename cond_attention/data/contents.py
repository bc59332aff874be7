"""Identifies files by their content, so that a moved or newly unpacked copy is the same data.

Reading a whole data set at every start would take minutes. So, as in git's index, hashes are cached
on this machine for as long as the files' sizes and timestamps stay the same.
"""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cond_attention.data.records import chunks, digest
from cond_attention.runtime.console import progress
from cond_attention.runtime.process import cache_home
from cond_attention.runtime.workers import parallel_map
from cond_attention.storage import buckets
from cond_attention.storage.files import write_atomically

# The timestamp resolution of the coarsest file systems, in seconds. Two edits this close together
# may get the same timestamp.
_TIMESTAMP_RESOLUTION = 2.0


class Content(NamedTuple):
    """The content hashes and sizes of a group of files."""

    files: list[tuple[str, int]]  # The `content_hash` and size of each file.

    @property
    def fingerprint(self) -> str:
        return digest([self.files])

    @property
    def bytes(self) -> int:
        return sum(size for _, size in self.files)


class _GroupStat(NamedTuple):
    """What `os.stat` says about a group of files, which decides whether to hash them again."""

    stamp: str  # A hash of the files' paths, sizes and timestamps.
    sizes: list[int]
    cacheable: bool  # No file changed so recently that another edit could keep its timestamp.


def contents(groups: Sequence[Sequence[str]], title: str) -> list[Content]:
    """Returns the content hashes and sizes of each group of files, in order.

    A file that cannot be read gets the name of the error in place of a hash. `title` labels the
    progress bar.
    """
    cache_file = cache_home() / "contents" / f"files_{digest(groups)}.json"
    cached: dict[str, list[str]] = {}
    with contextlib.suppress(OSError, ValueError, TypeError):
        cached = dict(json.loads(cache_file.read_bytes()))
    stats = [_stat_group(group) for group in groups]
    uncached = {
        stat.stamp: group
        for stat, group in zip(stats, groups, strict=True)
        if stat.stamp not in cached
    }
    if uncached:
        hashes = parallel_map(file_hashes, list(uncached.values()))
        total = sum(map(len, uncached.values()))
        with progress(title, total=total, unit="file", delay=0 if total > 2000 else 2) as bar:
            for (stamp, group), group_hashes in zip(uncached.items(), hashes, strict=True):
                cached[stamp] = group_hashes
                bar.update(len(group))
        to_cache = {stat.stamp: cached[stat.stamp] for stat in stats if stat.cacheable}
        with contextlib.suppress(OSError):  # If the cache is read-only, the next run hashes again.
            write_atomically(cache_file, json.dumps(to_cache))
    return [Content(list(zip(cached[stat.stamp], stat.sizes, strict=True))) for stat in stats]


def folder_hash(path: Path) -> str:
    """Returns one hash for a file or for all the files in a folder, or "" if there are none."""
    files = [os.fspath(file) for file in buckets.files(path) if not file.name.startswith(".")]
    chunk_contents = contents(chunks(files), f"Checking {path.name}")
    return digest([[content.fingerprint for content in chunk_contents]]) if files else ""


def _stat_group(paths: Sequence[str]) -> _GroupStat:
    """Returns the files' sizes, and a stamp that changes when any of the files is edited.

    The stamp includes the change time, which reveals an edit whose modification time was restored.
    """
    now = time.time()
    statuses = {}
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            statuses[path] = os.stat(path)
    stamps = [
        (path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        for path, status in statuses.items()
    ]
    cacheable = all(
        abs(now - status.st_ctime) > _TIMESTAMP_RESOLUTION for status in statuses.values()
    )
    sizes = [statuses[path].st_size if path in statuses else 0 for path in paths]
    return _GroupStat(digest([(paths, stamps)]), sizes, cacheable)


def file_hashes(paths: Sequence[str]) -> list[str]:
    """Returns each file's `content_hash`, or the name of the error if the file cannot be read."""
    hashes = []
    for path in paths:
        try:
            with open(path, "rb", 0) as file:
                hashes.append(hashlib.file_digest(file, "sha256").hexdigest()[:16])
        except (OSError, ValueError) as error:
            hashes.append(type(error).__name__)
    return hashes
