"""Turns a user's own images into records, whichever layout their labels are in."""

import itertools
import os
import re
from pathlib import Path, PurePath

from cond_attention.data.labels import layouts
from cond_attention.data.labels.delimited import is_image_name
from cond_attention.data.labels.icdar import icdar_rows
from cond_attention.data.labels.image_paths import image_folder, locate, strip_foreign_prefix
from cond_attention.data.labels.label_checks import check_labels, remark
from cond_attention.data.labels.label_table import Row, read_table, split_in
from cond_attention.data.labels.lmdb_sets import LMDB_FILE, read_lmdb
from cond_attention.data.labels.named_images import named_rows
from cond_attention.data.labels.options import Options
from cond_attention.data.labels.split_folders import splits_of
from cond_attention.data.pixels.crops import Box
from cond_attention.data.records import Record, TextRegion
from cond_attention.data.splits import LabelledFiles, Listing, file_key
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

Entries = list[tuple[Row, Record]]
FILE_NAMES_LAYOUT = "labels in the files' names"


def read_native_layout(path: Path, options: Options) -> LabelledFiles | None:
    """Reads the table at `path`, or the labels.csv in that folder. Returns None without either."""
    tables = layouts.own_table(path)
    if tables and path.is_dir():
        layouts.note_unread(path, tables)
    return _from_tables(tables[0].path.parent, tables, options) if tables else None


def read_other_layout(path: Path, options: Options) -> LabelledFiles | None:
    """Reads a folder in another tool's layout, or returns None if no layout fits.

    The layouts are tried in the order that docs/labels.md lists them.
    """
    if not path.is_dir():
        return None
    tables = layouts.named_tables(path, options.whole_images)
    if not tables:
        if not options.merge_captions and (rows := icdar_rows(path, options.encoding)):
            return _from_rows("ICDAR's file of boxes for each image", path, rows, options)
        if files := _from_sidecars(path, options, mirrored=False):
            return files
        tables = layouts.other_tables(path)
    if tables:
        layouts.note_unread(path, tables)
        return _from_tables(path, tables, options)
    if files := _from_sidecars(path, options, mirrored=True):
        return files
    rows = [] if options.merge_captions else named_rows(path, options.label_pattern)
    return _from_rows(FILE_NAMES_LAYOUT, path, rows, options) if rows else None


def _from_sidecars(root: Path, options: Options, mirrored: bool) -> LabelledFiles | None:
    """Reads labels from one text file for each image, or returns None if there are none."""
    rows = layouts.sidecar_rows(root, options.encoding, mirrored)
    if options.merge_captions:  # Each line is a caption.
        rows = [
            row._replace(text=line.strip()) for row in rows for line in re.split("\n+", row.text)
        ]
    return _from_rows("a text file beside each image", root, rows, options) if rows else None


def _from_rows(layout: str, root: Path, rows: list[Row], options: Options) -> LabelledFiles:
    entries = [
        (row, Record(row.file, (row.text,), row.box, str(root / row.file), row.file))
        for row in rows
    ]
    return _labelled_files(layout, entries, options)


def _from_tables(root: Path, tables: list[layouts.Table], options: Options) -> LabelledFiles:
    entries: Entries = []
    for table in tables:
        entries += _table_entries(root, table, options)
    if options.split_by_folder and not any(row.split for row, _ in entries):
        entries = _split_by_folder(entries)
    if len(tables) > 1:  # Each table may have its own 1.jpg, so the IDs include the folder.
        entries = [(row, record._replace(id=record.name)) for row, record in entries]
    layout = ", ".join(str(table.path.relative_to(root)) for table in tables)
    files = _labelled_files(layout, entries, options)
    return files._replace(is_model_labelled=any(row.is_model_labelled for row, _ in entries))


def _split_by_folder(entries: Entries) -> Entries:
    """Takes the splits from the images' folders, as in train/1.png and test/1.png.

    This applies only if every path names a split, and they include training and another split.
    """
    hugging_face = entries[0][0].source.stem.lower() == "metadata"
    splits = splits_of([PurePath(row.file).parent for row, _ in entries], hugging_face)
    if not (all(splits) and {"train"} < set(splits)):
        return entries
    note(f"{entries[0][0].source} names no splits, so those of its images' folders are taken.")
    return [
        (row._replace(split=split), record)
        for (row, record), split in zip(entries, splits, strict=True)
    ]


def _table_entries(root: Path, table: layouts.Table, options: Options) -> Entries:
    """Reads a table, finds its images, and returns each row with its record."""
    lmdb_folder = None
    if table.path.name == LMDB_FILE:
        rows, lmdb_folder = read_lmdb(table.path, options.encoding)
    else:
        rows = read_table(table.path, options.columns, options.encoding)
    files = zip(rows, strip_foreign_prefix([row.file for row in rows]), strict=True)
    rows = [row._replace(file=file, split=row.split or table.split) for row, file in files]
    if table.split and not any(row.text for row in rows):
        raise InputError(f"{table.path} has no labels; give the path of the table that has them.")
    image_folders = {}  # For each split, its images' folder and that path relative to `root`.
    for split in {row.split for row in rows}:
        split_files = [row.file for row in rows if row.split == split]
        split_hint = split or split_in(table.path.stem)
        folder = (
            table.path.parent
            if lmdb_folder
            else image_folder(root, table.path, split_files, split_hint)
        )
        image_folders[split] = folder, os.path.relpath(folder, root)
    entries = []
    strict = any(is_image_name(row.file) for row in rows) and not options.skip_bad
    for row in rows:
        folder, relative_folder = image_folders[row.split]
        image = locate(lmdb_folder or folder, row.file)
        # This catches rows that name no image, such as a spreadsheet's row of totals.
        if strict and not (is_image_name(row.file) or os.path.exists(image)):
            raise InputError(
                f"{row.location}: {row.file[:80]!r} is no image; correct or remove it."
            )
        name = row.file if folder == root else os.path.join(relative_folder, row.file)
        entries.append((row, Record(name, (row.text,), row.box, image, row.file)))
    return entries


def _labelled_files(layout: str, entries: Entries, options: Options) -> LabelledFiles:
    """Checks the labels, and returns the records with their given splits."""
    if options.label_pattern and layout != FILE_NAMES_LAYOUT:
        note(f"data.label_pattern is not used, because the labels are taken from {layout}.")
    rows = [row for row, _ in entries]
    check_labels(rows)
    encodings = ", ".join(sorted({row.encoding for row in rows}))
    if options.merge_captions:
        uncaptioned = [row.location for row in rows if not row.text]
        remark("Rows with no caption", uncaptioned, "They add none.")
        return LabelledFiles(
            layout, _merge_captions([(row.split, record) for row, record in entries]), encodings
        )
    if options.whole_images:
        _warn_of_repeats(entries)
        return LabelledFiles(layout, _merge_regions(entries), encodings)
    # A detector's labels also list unreadable regions and images without text, which are no crops.
    if any(row.corners for row in rows):
        entries = [(row, record) for row, record in entries if row.text]
    _warn_of_repeats(entries)
    first_on_line: dict[object, str] = {}
    first_in_group = {}
    for row, record in entries:
        key = file_key(record.name)
        first_in_group[key] = first_on_line.setdefault((row.source, row.line, row.split), key)
    return LabelledFiles(
        layout, [(row.split, record) for row, record in entries], encodings, first_in_group
    )


def _warn_of_repeats(entries: Entries) -> None:
    """Warns of rows that have the same image and box, whether or not their labels agree."""
    rows_by_crop: dict[object, list[Row]] = {}
    for row, record in entries:
        rows_by_crop.setdefault((file_key(record.name), row.box), []).append(row)
    repeated = []
    conflicting = []
    for first, other in itertools.chain(
        *(itertools.pairwise(rows) for rows in rows_by_crop.values())
    ):
        if first.text == other.text:
            repeated.append(f"{other.file} ({other.location})")
        else:
            conflicting.append(
                f"{other.file} is {first.text!r} and {other.text!r} ({other.location})"
            )
    remark("Repeated rows", repeated, "Each is scored once.")
    remark(
        "Images with two labels",
        conflicting,
        "Both count; remove the wrong one, or give each a box.",
    )


def _merge_regions(entries: Entries) -> Listing:
    """Merges the rows of each image that have boxes into one record, with a region for each."""
    by_image: dict[tuple[str, str], Entries] = {}
    for row, record in entries:
        by_image.setdefault((row.split, file_key(record.name)), []).append((row, record))
    listing: Listing = []
    for (split, _), of_image in by_image.items():
        boxed = [
            TextRegion(row.text, tuple(row.corners or row.box.corners))
            for row, _ in of_image
            if row.box
        ]
        if not boxed:
            listing += [(split, record) for _, record in of_image]
            continue
        if unboxed := next((row for row, _ in of_image if row.text and not row.box), None):
            raise InputError(
                f"{unboxed.location} has no box, unlike its image's other texts; add one."
            )
        regions = tuple(dict.fromkeys(boxed))
        readable = [region for region in regions if region.text]
        text = "\n".join(region.text for region in readable)
        box = Box.around(readable[0].corners) if len(readable) == 1 else None
        listing.append((split, of_image[0][1]._replace(texts=(text,), box=box, regions=regions)))
    return listing


def _merge_captions(listing: Listing) -> Listing:
    """Merges the records of each image into one record with all its captions and no box."""
    splits = {file_key(record.name): split for split, record in listing if split}
    images: dict[tuple[str, str], Record] = {}
    for split, record in listing:
        key = (split or splits.get(file_key(record.name), ""), file_key(record.name))
        earlier = images[key].texts if key in images else ()
        images[key] = record._replace(texts=earlier + tuple(filter(None, record.texts)), box=None)
    return [(split, record) for (split, _), record in images.items()]
