"""Output files that the user names for a command.

An existing file is replaced only if it is empty or is an earlier output of the same kind.
"""

import contextlib
import json
import os
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cond_attention.errors import InputError
from cond_attention.storage.files import PathLike, is_url, location, write_atomically


class Output:
    """A file, a pipe or standard output that a command will write to.

    The constructor raises `InputError` if the file may not be written, so create the object before
    doing the work. `is_ours` takes an existing file's content, and returns whether that is an
    earlier output of this `kind`.
    """

    def __init__(self, name: PathLike, kind: str, is_ours: Callable[[bytes], bool]) -> None:
        self.path = location(name)
        self.is_stdout = _is_stdout(name)
        # Resolving a pipe's path gives a name that cannot be opened.
        unresolved = Path(name).expanduser()
        is_stream = unresolved.exists() and not (unresolved.is_file() or unresolved.is_dir())
        self._stream = unresolved if is_stream else None
        if self.is_stdout or self._stream:
            return
        if self.path.is_dir():
            raise InputError(f"{name} is a folder; name a file for the {kind}.")
        existing = self.path.read_bytes() if self.path.exists() else b""
        if existing.strip() and not is_ours(existing):
            raise InputError(
                f"{name} exists and is no {kind} as this command left it, so it is not "
                "overwritten; remove it or name another file."
            )
        if not is_url(name):
            folder = next(filter(os.path.exists, self.path.parents))
            if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
                raise InputError(f"{folder} is no folder that may be written in; name another.")

    def write(self, content: bytes) -> None:
        if self.is_stdout:
            sys.stdout.flush()
            with open(1, "wb", closefd=False) as stdout:
                stdout.write(content)
        elif self._stream:
            self._stream.write_bytes(content)
        else:
            write_atomically(self.path, content)


class ResultsFile(Output):
    """A JSON file of predictions, which is replaced only if nobody has edited it."""

    def __init__(self, name: PathLike) -> None:
        super().__init__(name, "results file", _has_valid_checksum)

    def write_results(self, results: list[dict[str, Any]]) -> None:
        self.write(_with_checksum(json.dumps(results, indent=1).encode()))


def _is_stdout(name: PathLike) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samestat(os.stat(name), os.fstat(1)) and not os.path.samefile(
            name, os.devnull
        )
    return False


def _with_checksum(content: bytes) -> bytes:
    """Appends the content's checksum to JSON, in spaces and tabs that every JSON reader ignores.

    Without the checksum, a file of references or of manually corrected results would look just like
    results that may be overwritten.
    """
    bits = f"{zlib.crc32(content):032b}".replace("0", " ").replace("1", "\t")
    return content + f"{bits}\n".encode()


def _has_valid_checksum(content: bytes) -> bool:
    return content == _with_checksum(content.rstrip())
