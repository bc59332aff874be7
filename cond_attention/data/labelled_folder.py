"""A user's own images, listed in a labels.csv."""

import os
import unicodedata
from pathlib import Path

from cond_attention.data.label_table import read_table
from cond_attention.data.records import Record
from cond_attention.data.splits import Listing, file_key


def find_listing(path: Path, gather: bool) -> Listing | None:
    """`gather` makes the rows of one file one record with several captions."""
    if path.is_file():
        table = path if path.suffix.lower() in (".csv", ".tsv", ".txt") else None
    else:
        table = next((file for file in path.iterdir() if file.name.lower() == "labels.csv"), None)
    if table is None:
        return None
    listing = [
        (
            row.split,
            Record(row.file, (row.text,), row.box, _locate(table.parent, row.file), row.file),
        )
        for row in read_table(table)
    ]
    return _gathered(listing) if gather else listing


def _gathered(listing: Listing) -> Listing:
    splits = {file_key(record.name): split for split, record in listing if split}
    images: dict[tuple[str, str], Record] = {}
    for split, record in listing:
        key = (split or splits.get(file_key(record.name), ""), file_key(record.name))
        earlier = images[key].texts if key in images else ()
        images[key] = record._replace(texts=earlier + tuple(filter(None, record.texts)), box=None)
    return [(split, record) for (split, _), record in images.items()]


def _locate(folder: Path, file: str) -> str:
    """macOS spells an accent in a file name as two characters, where a table has one."""
    path = os.path.join(folder, os.path.expanduser(file))
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next(filter(os.path.exists, spellings), path)
