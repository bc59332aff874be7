"""Finds the label files in a folder, in this package's layout or another. See docs/labels.md."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cond_attention.data.labels.delimited import is_image_name
from cond_attention.data.labels.label_table import SUFFIXES, Row, label, split_in, words_in
from cond_attention.data.labels.lmdb_sets import LMDB_FILE
from cond_attention.data.labels.paddle import holds_regions
from cond_attention.data.labels.predictions import is_json_output
from cond_attention.data.labels.split_folders import note_pooled, splits_of
from cond_attention.data.labels.text_files import decoded, read_text
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

# A file is recognised as a label table if its name consists of these words and names of splits.
_TABLE_WORDS = {"labels", "label", "gt", "metadata", "captions", "results", "annotations", "rec"}
_TABLE_WORDS |= {"list", "annotation"}
_IMAGE_FOLDERS = {"images", "image", "imgs", "img"}
_LABEL_FOLDERS = {"labels", "label", "gt", "annotations", "captions", "texts", "text", "txt"}
_MAX_DEPTH = 5  # How many levels of subfolders are searched for tables.


class Table(NamedTuple):
    path: Path
    split: str = ""  # The split of any rows that do not name their own.


def own_table(path: Path) -> list[Table]:
    """Returns the table that `path` names, or the labels.csv in that folder, as a list of 0 or 1.

    Such a table takes precedence over every other layout.
    """
    if path.is_file():
        is_table = path.suffix.lower() in SUFFIXES or path.name == LMDB_FILE
        return [Table(path)] if is_table or is_json_output(beginning(path)) else []
    return [Table(path / name) for name in os.listdir(path) if name.lower() == "labels.csv"][:1]


def named_tables(root: Path, whole_images: bool) -> list[Table]:
    """Returns the tables that are recognised by name, in `root` or else in its subfolders."""
    files = _named_files(root, _MAX_DEPTH, whole_images)
    tables = _with_splits(root, files)
    if len({file.parent for file in files}) > 1 and not all(table.split for table in tables):
        raise _several_tables_error(root, files)
    return tables


def _named_files(folder: Path, depth: int, whole_images: bool) -> list[Path]:
    """Returns a folder's LMDB file or recognised tables, or else those of its subfolders.

    Tables that are named for a split are preferred if one of them is for training.
    """
    if (folder / LMDB_FILE).is_file():
        return [folder / LMDB_FILE]
    named = _of_one_kind(
        [file for file in _table_files(folder) if _is_table_name(file.stem)], whole_images
    )
    by_split = [file for file in named if split_in(file.stem)]
    if any(split_in(file.stem) == "train" for file in by_split):
        chosen = by_split
    else:
        chosen = [file for file in named if file not in by_split] or by_split
    if chosen or not depth:
        return _require_one_per_split(folder, chosen)
    below = (_named_files(subfolder, depth - 1, whole_images) for subfolder in subfolders(folder))
    return _of_one_kind([file for files in below for file in files], whole_images)


def _of_one_kind(files: list[Path], whole_images: bool) -> list[Path]:
    """Keeps either the files that list regions of whole images, or the others, if there are any.

    PPOCRLabel lists each text twice: by its box for a detector, and as a crop for a reader.
    """
    return [
        file
        for file in files
        if (file.suffix == ".txt" and holds_regions(beginning(file))) == whole_images
    ] or files


def beginning(file: Path, num_bytes: int = 2000) -> str:
    """Returns the start of a text file, which is enough to recognise its format."""
    with file.open("rb") as content:
        return decoded(content.read(num_bytes), "", str(file)).content


def _with_splits(root: Path, files: list[Path]) -> list[Table]:
    """Returns a `Table` for each file, with the split that its path names."""
    paths = [file.relative_to(root) for file in files]
    splits = splits_of(paths, all(file.stem.lower() == "metadata" for file in files))
    missing = {"validation", "test"} - set(splits)
    for index, path in enumerate(paths):
        if path.name == LMDB_FILE and "training" in path.parts[:-3]:
            # A set such as training/MJ/MJ_test is training data, despite its name.
            splits[index] = "train"
        elif splits[index] == "train" and split_in(path.stem) in missing:
            # A table such as train/val.txt lists the images that are held out of train/.
            splits[index] = split_in(path.stem)
    note_pooled(paths, splits)
    return list(map(Table, files, splits))


def other_tables(folder: Path) -> list[Table]:
    """Returns the tables in a folder, whatever their names are.

    A .txt file could be anything, so it counts only if it is named for a split. Parquet files count
    only if there is no other table.
    """
    files = [
        file
        for file in _table_files(folder)
        if file.suffix.lower() != ".txt" or split_in(file.stem)
    ]
    files = [file for file in files if file.suffix.lower() != ".parquet"] or files
    return _with_splits(folder, _require_one_per_split(folder, files))


def note_unread(root: Path, tables: list[Table]) -> None:
    """Warns of nearby files that are not read but may hold more labels, such as another split's."""
    nearby = {
        root,
        *(table.path.parent for table in tables),
        *(folder for folder in subfolders(root) if split_in(folder.name)),
    }
    files = {file for folder in nearby for file in _table_files(folder)}
    files -= {table.path for table in tables}
    unread = sorted(file for file in files if split_in(file.stem) or _is_table_name(file.stem))
    if unread:
        names = ", ".join(str(file.relative_to(root)) for file in unread[:10])
        note(f"{root} also has {names}, which is not read unless its path is given.")


def sidecar_rows(root: Path, encoding: str, mirrored: bool) -> list[Row]:
    """Returns a row for each image with a text file: NAME.gt.txt, NAME.txt or NAME.png.txt.

    The text file is beside the image, or with `mirrored` in a folder such as labels/ beside the
    image's folder.
    """
    rows = []
    unlabelled = []
    for folder in folders(root, depth=8):
        images = list(filter(is_image_name, file_names(folder)))
        if not images:
            continue
        label_folders = _label_folders(root, folder) if mirrored else [folder]
        exact = {
            name: label_folder / name
            for label_folder in label_folders
            for name in file_names(label_folder)
        }
        files = {fold_name(name): file for name, file in exact.items()} | exact
        for image in images:
            candidates = _sidecar_names(image) + _sidecar_names(fold_name(image))
            if file := next(filter(None, map(files.get, candidates)), None):
                text, used_encoding = read_text(file, encoding)
                name = str(folder.relative_to(root) / image)
                rows.append(Row(name, label(text), "", None, file, 1, used_encoding))
            else:
                unlabelled.append(folder / image)
    if rows and unlabelled:
        note(
            f"{len(unlabelled)} images have no .txt beside them and are left out, "
            f"such as {unlabelled[0]}."
        )
    image_folders = [Path(row.file).parent for row in rows]
    splits = splits_of(image_folders)
    note_pooled(image_folders, splits)
    return [row._replace(split=split) for row, split in zip(rows, splits, strict=True)]


def _label_folders(root: Path, folder: Path) -> Iterator[Path]:
    """Yields the label folders that mirror an image folder, as labels/train does images/train."""
    parts = folder.relative_to(root).parts
    for index, name in enumerate(parts):
        if name.lower() in _IMAGE_FOLDERS:
            for other in subfolders(root.joinpath(*parts[:index])):
                mirror = other.joinpath(*parts[index + 1 :])
                if other.name.lower() in _LABEL_FOLDERS and mirror.is_dir():
                    yield mirror


def folders(root: Path, depth: int) -> Iterator[Path]:
    """Yields `root` and the folders up to `depth` levels below it."""
    yield root
    for subfolder in subfolders(root) if depth else ():
        yield from folders(subfolder, depth - 1)


def subfolders(folder: Path) -> list[Path]:
    """Returns a folder's readable subfolders in sorted order, skipping hidden ones."""
    visible = (
        entry for entry in os.scandir(folder) if not entry.name.startswith((".", "__MACOSX"))
    )
    return sorted(Path(entry) for entry in visible if entry.is_dir() and os.access(entry, os.R_OK))


def file_names(folder: Path) -> list[str]:
    """Returns the sorted names of a folder's files, except hidden files and Excel's lock files."""
    entries = (entry for entry in os.scandir(folder) if entry.is_file())
    return sorted(entry.name for entry in entries if not entry.name.startswith((".", "~$")))


def fold_name(name: str) -> str:
    """Returns a file name in a form that ignores case and Unicode composition."""
    return label(name).lower()


def _sidecar_names(image: str) -> list[str]:
    """Returns the possible names of an image's text file, in order of preference."""
    stem = image.rpartition(".")[0]
    # Line images for Tesseract and Kraken may be named NAME.bin.png or NAME.nrm.png.
    plain = stem.removesuffix(".bin").removesuffix(".nrm")
    return [f"{stem}.gt.txt", f"{plain}.gt.txt", f"{stem}.txt", f"{image}.txt"]


def _table_files(folder: Path) -> list[Path]:
    """Returns the files in a folder that could be tables.

    An image's own text file does not count, nor does a Parquet copy of another table.
    """
    names = file_names(folder)
    tables = [name for name in names if name.lower().endswith(SUFFIXES)]
    copies = {f"{Path(name).stem}.parquet" for name in tables if not name.endswith(".parquet")}
    sidecars = {
        name
        for image in filter(is_image_name, names if tables else ())
        for name in _sidecar_names(fold_name(image))
    }
    return [
        folder / name for name in tables if fold_name(name) not in sidecars and name not in copies
    ]


def _is_table_name(stem: str) -> bool:
    known = all(word in _TABLE_WORDS or split_in(word) for word in words_in(stem))
    return known and bool(words_in(stem)) and not any(map(str.isdigit, stem))


def _require_one_per_split(folder: Path, files: list[Path]) -> list[Path]:
    """Returns the files, or raises an error if several are not each named for a different split."""
    splits = splits_of([Path(file.stem) for file in files])
    if len(files) > 1 and not (all(splits) and len(set(splits)) == len(splits)):
        raise _several_tables_error(folder, files)
    return files


def _several_tables_error(folder: Path, files: list[Path]) -> InputError:
    names = ", ".join(str(file.relative_to(folder)) for file in files[:10])
    return InputError(f"{folder} has several label files ({names}); give the path of one.")
