"""Paths as users type them, and files that are whole or absent."""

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
Location: TypeAlias = Path | epath.Path  # The second only for a URL, such as gs://bucket/run.


def absolute(path: PathLike) -> Path:
    if is_url(path):
        raise InputError(f"{path} must be on this machine; copy it here first.")
    return Path(path).expanduser().resolve()


def location(path: PathLike) -> Location:
    """For what may also be in a bucket: workdirs, models and data."""
    if not is_url(path):
        return absolute(path)
    if not os.fspath(path).startswith("gs://"):
        raise InputError(f"{path} cannot be opened; give a folder or a gs:// URL.")
    try:
        # A remembered listing would hide what other hosts and jobs write.
        epath.backend.fsspec_backend.fs(path).dircache.use_listings_cache = False
        epath.Path(path).exists()
    except ImportError as error:
        raise InputError(f"{path} needs gcsfs; install this package's [gcs] extra.") from error
    except Exception as error:  # Its errors have no common class.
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
    content = content.encode() if isinstance(content, str) else content
    if is_url(path):  # An object appears only once it is whole.
        path.write_bytes(content)
        return
    with atomic_path(Path(path)) as partial:
        partial.write_bytes(content)


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a file to write, which then takes the place of `path`."""
    partial = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.partial")  # A writer's own.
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
    """The system's own message for a full disk names no file."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            f"Could not write {path}: {os.strerror(error.errno)}; free some space and run again."
        ) from error


def remove_partials(folder: Path, older_than: float = 0) -> None:
    """Those of killed writers, in and below a folder. Without its lock, give an age in seconds."""
    for partial in folder.rglob(f".*.{'[0-9a-f]' * 8}.partial"):
        with contextlib.suppress(OSError):
            if not older_than or time.time() - partial.stat().st_mtime > older_than:
                partial.unlink()


def check_space(folder: Path, needed: float, what: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{what} needs {needed / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} GB; free "
            "some space, or move it with TFDS_DATA_DIR or COND_ATTENTION_SCRATCH (docs/data.md)."
        )
