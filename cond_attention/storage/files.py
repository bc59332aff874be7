"""Paths as users type them, and files that are whole or absent."""

import os
from pathlib import Path


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
