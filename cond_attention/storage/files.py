"""Paths as users type them, and files that are whole or absent."""

import json
import os
from pathlib import Path
from typing import Any

from cond_attention.errors import InputError


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes(), strict=False)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}); repair it.") from error


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
