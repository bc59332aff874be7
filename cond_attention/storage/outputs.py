"""A file that the user names for a command to write. It replaces nothing but an earlier one."""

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
    """Make it before the work, which a refusal would waste. `is_ours` judges a file's content."""

    def __init__(self, name: PathLike, kind: str, is_ours: Callable[[bytes], bool]) -> None:
        self.path, self.is_stdout = location(name), _is_stdout(name)
        given = Path(name).expanduser()  # Resolved, a pipe has no name that can be opened.
        self._stream = given if given.exists() and not (given.is_file() or given.is_dir()) else None
        if self.is_stdout or self._stream:
            return
        if self.path.is_dir():
            raise InputError(f"{name} is a folder; name a file for the {kind}.")
        if self.path.exists() and (old := self.path.read_bytes()).strip() and not is_ours(old):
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
    def __init__(self, name: PathLike) -> None:
        super().__init__(name, "results file", _are_results)

    def write_results(self, results: list[dict[str, Any]]) -> None:
        self.write(_sealed(json.dumps(results, indent=1).encode()))


def _is_stdout(name: PathLike) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samestat(os.stat(name), os.fstat(1)) and not os.path.samefile(
            name, os.devnull
        )
    return False


def _sealed(content: bytes) -> bytes:
    """Ends JSON with its checksum, in spaces and tabs, which every JSON reader ignores.

    Results that someone has corrected, and references, look just like results that may be replaced.
    """
    bits = f"{zlib.crc32(content):032b}".replace("0", " ").replace("1", "\t")
    return content + f"{bits}\n".encode()


def _are_results(content: bytes) -> bool:
    return content == _sealed(content.rstrip())
