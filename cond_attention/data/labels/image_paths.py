"""Finds the images that a table names."""

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from cond_attention.data.labels.delimited import is_image_name
from cond_attention.data.labels.label_table import split_in
from cond_attention.data.labels.layouts import folded, folders
from cond_attention.errors import InputError
from cond_attention.runtime.console import note


def locate(folder: Path, file: str) -> str:
    """Windows ignores case, macOS spells an accent as two characters, and lists omit endings."""
    path = os.path.join(folder, os.path.expanduser(file))
    if os.path.exists(path):
        return path
    found = ""
    for part in Path(path).parts:
        if not os.path.exists(os.path.join(found, part)):
            with contextlib.suppress(OSError, ValueError, KeyError):  # None, or more than one.
                [part] = _spellings(found, os.stat(found).st_mtime_ns)[folded(part)]
        found = os.path.join(found, part)
    return found


@functools.lru_cache(maxsize=64)
def _spellings(folder: str, _changed: int) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in os.listdir(folder):
        for spelling in {name, os.path.splitext(name)[0] if is_image_name(name) else name}:
            found.setdefault(folded(spelling), []).append(name)
    return found


def portable(files: Sequence[str]) -> Sequence[str]:
    """Less the folder that they share, if they are all whole paths on another machine."""
    if not all(re.match("([A-Za-z]:)?/", file) and not os.path.exists(file) for file in files):
        return files
    folders = zip(*(file.split("/")[:-1] for file in files), strict=False)
    shared = itertools.takewhile(lambda names: len(set(names)) == 1, folders)
    start = "".join(f"{names[0]}/" for names in shared)
    if not start or os.path.isdir(start):
        return files
    note(f"There is no folder {start}, so its images are looked for beside their table.")
    return [file.removeprefix(start) for file in files]


def image_folder(root: Path, table: Path, files: Sequence[str], split: str) -> Path:
    """Where a table's paths start: at the table if any does, and else where most of them do.

    They may start above the data's folder, but no image is ever taken from outside it.
    """
    if any(os.path.exists(locate(table.parent, file)) for file in files):
        return table.parent
    sample, counts = files[:: max(len(files) // 20, 1)], {}
    for folder in (*folders(root, depth=2), *root.parents[:2]):
        paths = (Path(locate(folder, file)) for file in sample)
        counts[folder] = sum(os.path.isfile(path) and path.is_relative_to(root) for path in paths)
    if not (most := max(counts.values())):
        return table.parent  # Preparation names the missing files.
    best = [folder for folder, count in counts.items() if count == most]
    best = [folder for folder in best if folder.is_relative_to(table.parent)] or best
    for_split = [x for x in best if split and split in map(split_in, x.parts[len(root.parts) :])]
    best = for_split or [folder for folder in best if folder.name.lower() == "images"] or best
    if len(best) > 1:
        raise InputError(
            f"{table} names images that are in both {best[0]} and {best[1]}; put the folder before "
            "each name."
        )
    return best[0]
