"""A user's own images: from whatever lists their labels to records."""

import itertools
import os
import re
from pathlib import Path, PurePath
from typing import NamedTuple

from cond_attention.data.labels import layouts
from cond_attention.data.labels.columns import Columns
from cond_attention.data.labels.delimited import is_image_name
from cond_attention.data.labels.image_paths import image_folder, locate, portable
from cond_attention.data.labels.label_checks import check_labels, remark
from cond_attention.data.labels.label_table import Row, read_table, split_in
from cond_attention.data.labels.lmdb_sets import LMDB_FILE, read_lmdb
from cond_attention.data.labels.named_images import named_rows
from cond_attention.data.labels.split_folders import splits_of
from cond_attention.data.records import Record
from cond_attention.data.splits import LabelledFiles, Listing, file_key
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

Entries = list[tuple[Row, Record]]
_FILE_NAMES = "labels in the files' names"


class Options(NamedTuple):
    columns: Columns
    encoding: str
    label_pattern: str
    skip_bad: bool
    split_by_folder: bool
    gather: bool  # The rows of one file make one record with several captions.


def find_own(path: Path, options: Options) -> LabelledFiles | None:
    """The table that `path` is, or a labels.csv in it."""
    tables = layouts.own_table(path)
    if tables and path.is_dir():
        layouts.note_unread(path, tables)
    return _from_tables(tables[0].path.parent, tables, options) if tables else None


def find_other(path: Path, options: Options) -> LabelledFiles | None:
    """Any other tool's layout."""
    if not path.is_dir():
        return None
    tables = layouts.named_tables(path)
    if not tables and (found := _from_sidecars(path, options, mirrored=False)):
        return found
    if tables := tables or layouts.other_tables(path):
        layouts.note_unread(path, tables)
        return _from_tables(path, tables, options)
    if found := _from_sidecars(path, options, mirrored=True):
        return found
    rows = [] if options.gather else named_rows(path, options.label_pattern)
    return _from_rows(_FILE_NAMES, path, rows, options) if rows else None


def _from_sidecars(root: Path, options: Options, mirrored: bool) -> LabelledFiles | None:
    rows = layouts.sidecar_rows(root, options.encoding, mirrored)
    if options.gather:  # A caption a line.
        rows = [x._replace(text=line.strip()) for x in rows for line in re.split("\n+", x.text)]
    return _from_rows("a text file beside each image", root, rows, options) if rows else None


def _from_rows(layout: str, root: Path, rows: list[Row], options: Options) -> LabelledFiles:
    entries = [(x, Record(x.file, (x.text,), None, str(root / x.file), x.file)) for x in rows]
    return _found(layout, entries, options)


def _from_tables(root: Path, tables: list[layouts.Table], options: Options) -> LabelledFiles:
    entries: Entries = []
    for table in tables:
        entries += _entries(root, table, options)
    if options.split_by_folder and not any(row.split for row, _ in entries):
        entries = _split_by_folder(entries)
    if len(tables) > 1:  # Each may have a 1.jpg.
        entries = [(row, record._replace(id=record.name)) for row, record in entries]
    return _found(", ".join(str(x.path.relative_to(root)) for x in tables), entries, options)


def _split_by_folder(entries: Entries) -> Entries:
    """If every path names a split, as train/1.png and test/1.png do."""
    hugging_face = entries[0][0].source.stem.lower() == "metadata"
    splits = splits_of([PurePath(row.file).parent for row, _ in entries], hugging_face)
    if not (all(splits) and {"train"} < set(splits)):
        return entries
    note(f"{entries[0][0].source} names no splits, so those of its images' folders are taken.")
    return [
        (row._replace(split=x), record) for (row, record), x in zip(entries, splits, strict=True)
    ]


def _entries(root: Path, table: layouts.Table, options: Options) -> Entries:
    unpacked = None
    if table.path.name == LMDB_FILE:
        rows, unpacked = read_lmdb(table.path, options.encoding)
    else:
        rows = read_table(table.path, options.columns, options.encoding)
    files = zip(rows, portable([row.file for row in rows]), strict=True)
    rows = [row._replace(file=file, split=row.split or table.split) for row, file in files]
    if table.split and not any(row.text for row in rows):
        raise InputError(f"{table.path} has no labels; give the path of the table that has them.")
    homes = {}
    for split in {row.split for row in rows}:
        own, hint = (
            [row.file for row in rows if row.split == split],
            split or split_in(table.path.stem),
        )
        home = table.path.parent if unpacked else image_folder(root, table.path, own, hint)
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


def _found(layout: str, entries: Entries, options: Options) -> LabelledFiles:
    if options.label_pattern and layout != _FILE_NAMES:
        note(f"data.label_pattern is not used, because the labels are taken from {layout}.")
    check_labels(rows := [row for row, _ in entries])
    encodings = ", ".join(sorted({row.encoding for row in rows}))
    if options.gather:
        remark("Rows with no caption", [x.place for x in rows if not x.text], "They add none.")
        return LabelledFiles(
            layout, _gathered([(row.split, record) for row, record in entries]), encodings
        )
    _name_repeats(entries)
    first: dict[object, str] = {}
    twins = {
        file_key(x.name): first.setdefault((row.source, row.line, row.split), file_key(x.name))
        for row, x in entries
    }
    return LabelledFiles(layout, [(row.split, record) for row, record in entries], encodings, twins)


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
