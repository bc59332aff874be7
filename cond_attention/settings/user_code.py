"""Runs a user's Python files."""

import contextlib
import importlib.util
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from cond_attention.errors import InputError


@contextlib.contextmanager
def reporting_user_errors(path: Path | str) -> Iterator[None]:
    """Turns an exception from a user's file into an `InputError` that names the file and line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise InputError(f"{path}{''.join(lines[-1:])}: {error}") from error


def import_user_code(name: str) -> None:
    """Runs the Python file, or imports the module, that `--import` names.

    A file can import the files beside it. A module may also be in the current folder.
    """
    path = Path(name).expanduser().resolve()
    is_file = name.endswith(".py") or path.is_file()
    if is_file and not path.is_file():
        raise InputError(f"--import: {name} does not exist.")
    sys.path.append(str(path.parent if is_file else Path.cwd()))
    with reporting_user_errors(path if is_file else name):
        if is_file:
            runpy.run_path(str(path))
        else:
            importlib.import_module(name)
