"""Finds the images that a table names."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from cond_attention.data.label_table import split_in
from cond_attention.data.layouts import folders
from cond_attention.errors import InputError


def locate(folder: Path, file: str) -> str:
    """macOS spells an accent in a name as two characters, where a table has one."""
    path = os.path.join(folder, os.path.expanduser(file))
    if path.isascii() or os.path.exists(path):
        return path
    found = ""
    for part in Path(path).parts:
        spellings = (part, unicodedata.normalize("NFC", part), unicodedata.normalize("NFD", part))
        steps = [os.path.join(found, spelling) for spelling in spellings]
        found = next(filter(os.path.exists, steps), steps[0])
    return found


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
