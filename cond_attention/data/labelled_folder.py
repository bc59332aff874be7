"""A user's own images: from whatever lists their labels to records."""

import itertools
import os
from pathlib import Path
from typing import NamedTuple

from cond_attention.data import layouts
from cond_attention.data.columns import Columns
from cond_attention.data.delimited import is_image_name
from cond_attention.data.image_paths import image_folder, locate
from cond_attention.data.label_checks import check_labels, remark
from cond_attention.data.label_table import Row, read_table
from cond_attention.data.lmdb_sets import LMDB_FILE, read_lmdb
from cond_attention.data.records import Record
from cond_attention.data.splits import Found, Listing, file_key
from cond_attention.errors import InputError

Entries = list[tuple[Row, Record]]


class Options(NamedTuple):
    columns: Columns
    encoding: str
    skip_bad: bool
    gather: bool  # The rows of one file make one record with several captions.


def find_own(path: Path, options: Options) -> Found | None:
    """The table that `path` is, or a labels.csv in it."""
    tables = layouts.own_table(path)
    return _from_tables(tables[0].path.parent, tables, options) if tables else None


def find_other(path: Path, options: Options) -> Found | None:
    """Any other tool's layout."""
    if not path.is_dir():
        return None
    tables = layouts.named_tables(path)
    if not tables and (rows := layouts.sidecar_rows(path, options.encoding)):
        entries = [(x, Record(x.file, (x.text,), None, str(path / x.file), x.file)) for x in rows]
        return _found("a text file beside each image", entries, options)
    tables = tables or layouts.other_tables(path)
    return _from_tables(path, tables, options) if tables else None


def _from_tables(root: Path, tables: list[layouts.Table], options: Options) -> Found:
    entries: Entries = []
    for table in tables:
        entries += _entries(root, table, options)
    if len(tables) > 1:  # Each may have a 1.jpg.
        entries = [(row, record._replace(id=record.name)) for row, record in entries]
    return _found(", ".join(str(x.path.relative_to(root)) for x in tables), entries, options)


def _entries(root: Path, table: layouts.Table, options: Options) -> Entries:
    unpacked = None
    if table.path.name == LMDB_FILE:
        rows, unpacked = read_lmdb(table.path, options.encoding)
    else:
        rows = read_table(table.path, options.columns, options.encoding)
    rows = [row._replace(split=row.split or table.split) for row in rows]
    if table.split and not any(row.text for row in rows):
        raise InputError(f"{table.path} has no labels; give the path of the table that has them.")
    homes = {}
    for split in {row.split for row in rows}:
        files = [row.file for row in rows if row.split == split]
        home = table.path.parent if unpacked else image_folder(root, table.path, files, split)
        homes[split] = home, os.path.relpath(home, root)
    entries, strict = [], any(is_image_name(row.file) for row in rows) and not options.skip_bad
    for row in rows:
        home, inside = homes[row.split]
        image = locate(unpacked or home, row.file)
        if strict and not (is_image_name(row.file) or os.path.exists(image)):  # A total, say.
            raise InputError(f"{row.place}: {row.file[:80]!r} is no image; correct or remove it.")
        name = row.file if home == root else os.path.join(inside, row.file)
        entries.append((row, Record(name, (row.text,), row.box, image, row.file)))
    return entries


def _found(layout: str, entries: Entries, options: Options) -> Found:
    check_labels(rows := [row for row, _ in entries])
    encodings = ", ".join(sorted({row.encoding for row in rows}))
    if options.gather:
        remark("Rows with no caption", [x.place for x in rows if not x.text], "They add none.")
        return Found(layout, _gathered([(row.split, record) for row, record in entries]), encodings)
    _name_repeats(entries)
    return Found(layout, [(row.split, record) for row, record in entries], encodings)


def _name_repeats(entries: Entries) -> None:
    same: dict[object, list[Row]] = {}
    for row, record in entries:
        same.setdefault((file_key(record.name), row.box), []).append(row)
    repeated, torn = [], []
    for first, other in itertools.chain(*(itertools.pairwise(rows) for rows in same.values())):
        if first.text == other.text:
            repeated.append(f"{other.file} ({other.place})")
        else:
            torn.append(f"{other.file} is {first.text!r} and {other.text!r} ({other.place})")
    remark("Repeated rows", repeated, "Each is scored once.")
    remark("Images with two labels", torn, "Both count; remove the wrong one, or give each a box.")


def _gathered(listing: Listing) -> Listing:
    splits = {file_key(record.name): split for split, record in listing if split}
    images: dict[tuple[str, str], Record] = {}
    for split, record in listing:
        key = (split or splits.get(file_key(record.name), ""), file_key(record.name))
        earlier = images[key].texts if key in images else ()
        images[key] = record._replace(texts=earlier + tuple(filter(None, record.texts)), box=None)
    return [(split, record) for (split, _), record in images.items()]
