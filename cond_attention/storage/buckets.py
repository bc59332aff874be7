"""File operations that work both on local paths and in cloud storage buckets.

A bucket cannot append to files, lock them or rename folders, so whole files are copied in and out.
Orbax, tfds and TensorBoard work on a local copy. The local copy of a local path is that path
itself.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from etils import epath

from cond_attention.runtime.process import cache_home
from cond_attention.storage.files import Location, is_url


def children(folder: Location) -> list[Location]:
    """Returns a folder's entries in sorted order, or none if the folder does not exist."""
    return sorted(folder.iterdir()) if folder.is_dir() else []


def size(file: Location) -> int:
    """Returns a file's size in bytes.

    This avoids epath's `stat` for a local file, because that looks up the owner's name, and a user
    in a container may have no name.
    """
    return epath.Path(file).stat().length if is_url(file) else os.path.getsize(file)


def remove(folder: Location) -> None:
    if is_url(folder):
        for file in files(folder):
            file.unlink()
    else:
        shutil.rmtree(folder, ignore_errors=True)


def mirror(path: Location) -> Path:
    """Returns the path of the persistent local copy, which is in the cache folder for a URL."""
    if is_url(path):
        return cache_home() / "buckets" / os.fspath(path).replace("://", "/")
    return Path(path)


@contextlib.contextmanager
def scratch(folder: Location) -> Iterator[Path]:
    """Yields a temporary path for the local copy of a bucket's folder, or a local folder itself."""
    with tempfile.TemporaryDirectory() as temporary:
        yield Path(temporary, folder.name) if is_url(folder) else Path(folder)


def download(source: Location, target: Path) -> Path:
    """Makes `target` a copy of a file or folder in a bucket, and returns `target`.

    It fetches only files whose size or modification time differs, and deletes files that the source
    lacks. It does nothing for a local source.
    """
    if not is_url(source):
        return target
    source_by_copy = {
        target.joinpath(*file.parts[len(source.parts) :]): file for file in files(source)
    }
    for stale in set(files(target)) - source_by_copy.keys():
        stale.unlink()
    for copy, file in source_by_copy.items():
        remote = epath.Path(file).stat()
        if not copy.exists() or (size(copy), copy.stat().st_mtime) != (remote.length, remote.mtime):
            copy.parent.mkdir(parents=True, exist_ok=True)
            _copy(file, copy)
            # The time is set last, because it marks the copy as complete.
            os.utime(copy, (remote.mtime,) * 2)
    return target


def upload(source: Path, target: Location, last: str = "") -> None:
    """Copies a local file or folder to a bucket. It does nothing for a local target.

    The file named `last` is uploaded after all the others, so that its presence shows that they are
    complete.
    """
    if is_url(target):
        for file in sorted(files(source), key=lambda file: file.name == last):
            _copy(file, target.joinpath(*file.parts[len(source.parts) :]))


def files(path: Location) -> list[Location]:
    """Returns all the files under a folder, recursively, or the path itself if it is a file."""
    if path.is_dir():
        return [file for child in children(path) for file in files(child)]
    return [path] if path.exists() else []


def _copy(source: Location, target: Location) -> None:
    with source.open("rb") as reader, target.open("wb") as writer:
        shutil.copyfileobj(reader, writer, 2**23)
