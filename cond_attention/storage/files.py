"""Paths as users type them, and files that are whole or absent."""

import json
import os
import secrets
from pathlib import Path
from typing import Any, TypeAlias

from etils import epath

from cond_attention.errors import InputError

Location: TypeAlias = Path | epath.Path  # The second only for a URL, such as gs://bucket/run.


def absolute(path: str | os.PathLike[str]) -> Path:
    if is_url(path):
        raise InputError(f"{path} must be on this machine; copy it here first.")
    return Path(path).expanduser().resolve()


def location(path: str | os.PathLike[str]) -> Location:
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


def is_url(path: str | os.PathLike[str]) -> bool:
    return "://" in os.fspath(path)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes(), strict=False)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}); repair it.") from error


def write_atomically(path: Location, content: str | bytes) -> None:
    content = content.encode() if isinstance(content, str) else content
    if is_url(path):  # An object appears only once it is whole.
        path.write_bytes(content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")  # Each writer's own.
    try:
        with open(partial, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def cache_home() -> Path:
    return absolute(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "cond-attention"
