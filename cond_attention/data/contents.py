"""Tells files apart by what they hold, so that a moved or newly unpacked copy is the same data.

Reading a data set at every start would take minutes. So, as in git's index, a hash is remembered
on this machine for as long as its files' sizes and times stay as they are.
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

_TICK = 2.0  # Seconds. On the coarsest file systems, a second edit this soon gets the same time.


class Content(NamedTuple):
    files: list[tuple[str, int]]  # The `content_hash` and size of each.

    @property
    def fingerprint(self) -> str:
        return digest([self.files])

    @property
    def bytes(self) -> int:
        return sum(size for _, size in self.files)


class _Look(NamedTuple):
    stamp: str
    sizes: list[int]
    settled: bool


def contents(groups: Sequence[Sequence[str]], title: str) -> list[Content]:
    """Of each group of files, in order. A file that cannot be read counts as such."""
    memory = cache_home() / "contents" / f"files_{digest(groups)}.json"
    known: dict[str, list[str]] = {}
    with contextlib.suppress(OSError, ValueError, TypeError):
        known = dict(json.loads(memory.read_bytes()))
    looks = [_look(group) for group in groups]
    new = {look.stamp: g for look, g in zip(looks, groups, strict=True) if look.stamp not in known}
    if new:
        hashes = parallel_map(_hash, list(new.values()))
        total = sum(map(len, new.values()))
        with progress(title, total=total, unit="file", delay=0 if total > 2000 else 2) as bar:
            for (stamp, group), found in zip(new.items(), hashes, strict=True):
                known[stamp] = found
                bar.update(len(group))
        kept = {look.stamp: known[look.stamp] for look in looks if look.settled}
        with contextlib.suppress(OSError):  # A read-only home only costs time.
            write_atomically(memory, json.dumps(kept))
    return [Content(list(zip(known[look.stamp], look.sizes, strict=True))) for look in looks]


def folder_hash(path: Path) -> str:
    """Returns one hash for a file or for all the files in a folder, or "" if there are none."""
    files = [os.fspath(file) for file in buckets.files(path) if not file.name.startswith(".")]
    found = contents(chunks(files), f"Checking {path.name}")
    return digest([[content.fingerprint for content in found]]) if files else ""


def _look(paths: Sequence[str]) -> _Look:
    """The change time gives away an edit whose modification time was put back."""
    now, found = time.time(), {}
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            found[path] = os.stat(path)
    stamps = [(path, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in found.items()]
    settled = all(abs(now - status.st_ctime) > _TICK for status in found.values())
    sizes = [found[path].st_size if path in found else 0 for path in paths]
    return _Look(digest([(paths, stamps)]), sizes, settled)


def _hash(paths: Sequence[str]) -> list[str]:
    hashes = []
    for path in paths:
        try:
            with open(path, "rb", 0) as file:
                hashes.append(hashlib.file_digest(file, "sha256").hexdigest()[:16])
        except (OSError, ValueError) as error:
            hashes.append(type(error).__name__)
    return hashes
