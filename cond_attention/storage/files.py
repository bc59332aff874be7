"""Resolves the paths that users type, and writes files atomically."""

import contextlib
import errno
import json
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from etils import epath

from cond_attention.errors import InputError

PathLike = str | os.PathLike[str]
# A resolved path. It is an `epath.Path` only for a URL, such as gs://bucket/run.
Location: TypeAlias = Path | epath.Path


def absolute(path: PathLike) -> Path:
    """Resolves a path that must be local, and raises `InputError` for a URL."""
    if is_url(path):
        raise InputError(f"{path} must be on this machine; copy it here first.")
    return Path(path).expanduser().resolve()


def location(path: PathLike) -> Location:
    """Resolves a path that may be local or in a bucket, as workdirs, models and data may be.

    For a bucket, this also checks that it can be reached.
    """
    if not is_url(path):
        return absolute(path)
    if not os.fspath(path).startswith("gs://"):
        raise InputError(f"{path} cannot be opened; give a folder or a gs:// URL.")
    try:
        # A cached directory listing would hide what other hosts and jobs write.
        epath.backend.fsspec_backend.fs(path).dircache.use_listings_cache = False
        epath.Path(path).exists()
    except ImportError as error:
        raise InputError(f"{path} needs gcsfs; install this package's [gcs] extra.") from error
    except Exception as error:  # The storage libraries' errors have no common base class.
        raise InputError(f"Could not open {path} ({error}); check your credentials.") from error
    return epath.Path(path)


def is_url(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def read_json(path: Path, hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(path.read_bytes(), strict=False, object_hook=hook)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}); repair it.") from error


def write_json(path: Location, value: Any, indent: int | None = None) -> None:
    write_atomically(path, json.dumps(value, indent=indent) + "\n")


def write_atomically(path: Location, content: str | bytes) -> None:
    """Writes a file so that no reader ever sees it partly written."""
    content = content.encode() if isinstance(content, str) else content
    if is_url(path):  # An object in a bucket appears only once it is complete.
        path.write_bytes(content)
        return
    with atomic_path(Path(path)) as partial:
        partial.write_bytes(content)


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write, which replaces `path` if the block succeeds."""
    # The random token gives each concurrent writer its own file.
    partial = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.partial")
    try:
        with explaining_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def explaining_write_errors(path: Path) -> Iterator[None]:
    """Adds the path and a remedy to out-of-space errors, whose own messages name no file."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            f"Could not write {path}: {os.strerror(error.errno)}; free some space and run again."
        ) from error


def remove_partials(folder: Path, older_than: float = 0) -> None:
    """Deletes the temporary files that killed writers left in a folder and its subfolders.

    A caller that does not hold the folder's lock should pass `older_than`, an age in seconds, to
    spare files that are still being written.
    """
    for partial in folder.rglob(f".*.{'[0-9a-f]' * 8}.partial"):
        with contextlib.suppress(OSError):
            if not older_than or time.time() - partial.stat().st_mtime > older_than:
                partial.unlink()


def check_space(folder: Path, needed: float, what: str) -> None:
    """Creates the folder, and raises `InputError` unless it has `needed` bytes free for `what`."""
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"{what} needs {needed / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} GB; free "
            "some space, or move it with TFDS_DATA_DIR or COND_ATTENTION_SCRATCH (docs/data.md)."
        )
