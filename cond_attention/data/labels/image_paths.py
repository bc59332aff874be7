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
from cond_attention.data.labels.layouts import fold_name, folders
from cond_attention.errors import InputError
from cond_attention.runtime.console import note


def locate(folder: Path, file: str) -> str:
    """Returns the path of `file` in `folder`, allowing for differences in how it is spelt.

    Windows ignores case, macOS stores an accented letter as two characters, and some lists omit the
    file extension.
    """
    path = os.path.join(folder, os.path.expanduser(file))
    if os.path.exists(path):
        return path
    resolved = ""
    for part in Path(path).parts:
        if not os.path.exists(os.path.join(resolved, part)):
            with contextlib.suppress(OSError, ValueError, KeyError):  # No match, or several.
                [part] = _spellings(resolved, os.stat(resolved).st_mtime_ns)[fold_name(part)]
        resolved = os.path.join(resolved, part)
    return resolved


@functools.lru_cache(maxsize=64)
def _spellings(folder: str, _mtime: int) -> dict[str, list[str]]:
    """Maps each folded name, with or without an image's extension, to the folder's entries.

    `_mtime` is only part of the cache key, so that a folder is listed again when it changes.
    """
    entries: dict[str, list[str]] = {}
    for name in os.listdir(folder):
        for spelling in {name, os.path.splitext(name)[0] if is_image_name(name) else name}:
            entries.setdefault(fold_name(spelling), []).append(name)
    return entries


def strip_foreign_prefix(files: Sequence[str]) -> Sequence[str]:
    """Removes the files' common folder, if they are all absolute paths from another machine."""
    if not all(re.match("([A-Za-z]:)?/", file) and not os.path.exists(file) for file in files):
        return files
    levels = zip(*(file.split("/")[:-1] for file in files), strict=False)
    shared = itertools.takewhile(lambda names: len(set(names)) == 1, levels)
    prefix = "".join(f"{names[0]}/" for names in shared)
    if not prefix or os.path.isdir(prefix):
        return files
    note(f"There is no folder {prefix}, so its images are looked for beside their table.")
    return [file.removeprefix(prefix) for file in files]


def image_folder(root: Path, table: Path, files: Sequence[str], split: str) -> Path:
    """Returns the folder that a table's image paths are relative to.

    That is the table's own folder if any of the images is found from there, and otherwise the
    folder from which most are found. It may be above `root`, but only images inside `root` count.
    """
    if any(os.path.exists(locate(table.parent, file)) for file in files):
        return table.parent
    sample = files[:: max(len(files) // 20, 1)]
    counts = {}
    for folder in (*folders(root, depth=2), *root.parents[:2]):
        paths = (Path(locate(folder, file)) for file in sample)
        counts[folder] = sum(os.path.isfile(path) and path.is_relative_to(root) for path in paths)
    most = max(counts.values())
    if not most:
        return table.parent  # Preparation will report the missing files.
    best = [folder for folder, count in counts.items() if count == most]
    best = [folder for folder in best if folder.is_relative_to(table.parent)] or best
    for_split = [
        folder
        for folder in best
        if split and split in map(split_in, folder.parts[len(root.parts) :])
    ]
    best = for_split or [folder for folder in best if folder.name.lower() == "images"] or best
    if len(best) > 1:
        raise InputError(
            f"{table} names images that are in both {best[0]} and {best[1]}; put the folder before "
            "each name."
        )
    return best[0]
