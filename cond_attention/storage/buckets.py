"""A bucket has no appending, locks or renaming of folders, so whole files are copied in and out.

Orbax, tfds and TensorBoard work on a local copy. For a local path that is the path itself.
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
    return sorted(folder.iterdir()) if folder.is_dir() else []


def size(file: Location) -> int:
    """epath's `stat` looks up a local file's owner, who in a container may have no name."""
    return epath.Path(file).stat().length if is_url(file) else os.path.getsize(file)


def remove(folder: Location) -> None:
    if is_url(folder):
        for file in files(folder):
            file.unlink()
    else:
        shutil.rmtree(folder, ignore_errors=True)


def mirror(path: Location) -> Path:
    """Where the lasting local copy is kept."""
    if is_url(path):
        return cache_home() / "buckets" / os.fspath(path).replace("://", "/")
    return Path(path)


@contextlib.contextmanager
def scratch(folder: Location) -> Iterator[Path]:
    """A place for a passing local copy."""
    with tempfile.TemporaryDirectory() as temporary:
        yield Path(temporary, folder.name) if is_url(folder) else Path(folder)


def download(source: Location, target: Path) -> Path:
    """Makes the copy equal to a file or folder. It fetches only files of another size or time."""
    if not is_url(source):
        return target
    wanted = {target.joinpath(*file.parts[len(source.parts) :]): file for file in files(source)}
    for stale in set(files(target)) - wanted.keys():
        stale.unlink()
    for copy, file in wanted.items():
        theirs = epath.Path(file).stat()
        if not copy.exists() or (size(copy), copy.stat().st_mtime) != (theirs.length, theirs.mtime):
            copy.parent.mkdir(parents=True, exist_ok=True)
            _copy(file, copy)
            os.utime(copy, (theirs.mtime,) * 2)  # Only now does it count as whole.
    return target


def upload(source: Path, target: Location, last: str = "") -> None:
    """The file named `last` goes after all others, so that it can vouch for them."""
    if is_url(target):
        for file in sorted(files(source), key=lambda file: file.name == last):
            _copy(file, target.joinpath(*file.parts[len(source.parts) :]))


def files(path: Location) -> list[Location]:
    if path.is_dir():
        return [file for child in children(path) for file in files(child)]
    return [path] if path.exists() else []


def _copy(source: Location, target: Location) -> None:
    with source.open("rb") as reader, target.open("wb") as writer:
        shutil.copyfileobj(reader, writer, 2**23)
