"""A user's own images, listed in a labels.csv, and divided into splits."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from cond_attention.data.label_table import Row
from cond_attention.data.records import Record, Source, Split, digest, stamp
from cond_attention.errors import InputError


def find_table(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix.lower() in (".csv", ".tsv", ".txt") else None
    return next((file for file in path.iterdir() if file.name.lower() == "labels.csv"), None)


def assign_splits(
    table: Path, rows: Sequence[Row], validation_share: float, test_share: float
) -> dict[str, str]:
    """The split of each file. Where none is given, a hash of the file's name decides.

    So a file keeps its split when rows are added, removed or sorted.
    """
    given: dict[str, str] = {}
    for row in rows:
        if row.split and given.setdefault(_key(row), row.split) != row.split:
            raise InputError(f"{table}, line {row.line}: {row.file} is in two splits; keep one.")
    ranks = {_key(row): int(digest([_key(row)]), 16) / 16**16 for row in rows}
    splits = dict.fromkeys(ranks, "train") | given
    for split, share, flip in (("test", test_share, 1), ("validation", validation_share, 0)):
        if split in given.values() or not share:
            continue
        # Validation is needed, so it may take rows that the table marks as training.
        free = [k for k in ranks if splits[k] == "train" and (k not in given or split != "test")]
        order = {key: abs(flip - ranks[key]) for key in free}
        chosen = [key for key in free if order[key] < share]
        for key in chosen or sorted(free, key=order.__getitem__)[:1]:  # Never empty, even if tiny.
            splits[key] = split
    return splits


def folder_source(table: Path, rows: Sequence[Row], splits: dict[str, str] | None) -> Source:
    """With no splits, every row is test data."""

    def open_split(split: str) -> Split:
        chosen = [row for row in rows if (splits[_key(row)] if splits else "test") == split]
        chosen.sort(key=lambda row: (row.file, row.text))

        def records() -> Iterator[Record]:
            for row in chosen:
                yield Record(row.file, row.text, row.box, _locate(table.parent, row.file))

        stamps = ((record[:3], stamp(str(record.image))) for record in records())
        return Split(len(chosen), records, digest(stamps))

    return open_split


def _key(row: Row) -> str:
    return unicodedata.normalize("NFC", os.path.normpath(row.file))


def _locate(folder: Path, file: str) -> str:
    """macOS spells an accent in a file name as two characters, where a table has one."""
    path = os.path.join(folder, os.path.expanduser(file))
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next(filter(os.path.exists, spellings), path)
