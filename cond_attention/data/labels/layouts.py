"""Finds the labels in a folder, as we and other tools lay them out. See docs/labels.md."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cond_attention.data.labels.delimited import is_image_name
from cond_attention.data.labels.label_table import SUFFIXES, Row, label, split_in, words_in
from cond_attention.data.labels.lmdb_sets import LMDB_FILE
from cond_attention.data.labels.paddle import holds_regions
from cond_attention.data.labels.split_folders import note_pooled, splits_of
from cond_attention.data.labels.text_files import decoded, read_text
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

# A table's name is made of these words, and perhaps its split.
_TABLE_WORDS = {"labels", "label", "gt", "metadata", "captions", "results", "annotations", "rec"}
_TABLE_WORDS |= {"list", "annotation"}
_IMAGE_FOLDERS = {"images", "image", "imgs", "img"}
_LABEL_FOLDERS = {"labels", "label", "gt", "annotations", "captions", "texts", "text", "txt"}
_DEPTH = 5


class Table(NamedTuple):
    path: Path
    split: str = ""  # For the rows that name none.


def own_table(path: Path) -> list[Table]:
    """The file that the user named, or a labels.csv. These go before any other layout."""
    if path.is_file():
        return [Table(path)] * (path.suffix.lower() in SUFFIXES or path.name == LMDB_FILE)
    return [Table(path / name) for name in os.listdir(path) if name.lower() == "labels.csv"][:1]


def named_tables(root: Path) -> list[Table]:
    """Those that their names give away: in this folder, or else in the folders below it."""
    tables = _with_splits(root, files := _named_files(root, _DEPTH))
    if len({file.parent for file in files}) > 1 and not all(table.split for table in tables):
        raise _several(root, files)
    return tables


def _named_files(folder: Path, depth: int) -> list[Path]:
    if (folder / LMDB_FILE).is_file():
        return [folder / LMDB_FILE]
    named = _of_crops([file for file in _table_files(folder) if _is_table_name(file.stem)])
    by_split = [file for file in named if split_in(file.stem)]
    if any(split_in(file.stem) == "train" for file in by_split):
        chosen = by_split
    else:
        chosen = [file for file in named if file not in by_split] or by_split
    if chosen or not depth:
        return _one_for_each_split(folder, chosen)
    return _of_crops([x for inner in subfolders(folder) for x in _named_files(inner, depth - 1)])


def _of_crops(files: list[Path]) -> list[Path]:
    """PPOCRLabel lists each text twice: for a detector by its box, and for a reader as a crop."""

    def has_boxes(file: Path) -> bool:
        with file.open("rb") as content:
            return holds_regions(decoded(content.read(2000), "", str(file)).content)

    return [file for file in files if file.suffix != ".txt" or not has_boxes(file)] or files


def _with_splits(root: Path, files: list[Path]) -> list[Table]:
    places = [file.relative_to(root) for file in files]
    splits = splits_of(places, all(file.stem.lower() == "metadata" for file in files))
    missing = {"validation", "test"} - set(splits)
    for index, place in enumerate(places):
        if place.name == LMDB_FILE and "training" in place.parts[:-3]:  # As training/MJ/MJ_test.
            splits[index] = "train"
        elif splits[index] == "train" and split_in(place.stem) in missing:
            splits[index] = split_in(place.stem)  # As train/val.txt, which is held out of train/.
    note_pooled(places, splits)
    return list(map(Table, files, splits))


def other_tables(folder: Path) -> list[Table]:
    """Whatever they are called. A .txt may be anything, and so counts only if named for a split."""
    files = [f for f in _table_files(folder) if f.suffix.lower() != ".txt" or split_in(f.stem)]
    files = [file for file in files if file.suffix.lower() != ".parquet"] or files
    return _with_splits(folder, _one_for_each_split(folder, files))


def note_unread(root: Path, tables: list[Table]) -> None:
    """Of files that may hold more labels, such as a split's."""
    near = {
        root,
        *(x.path.parent for x in tables),
        *(x for x in subfolders(root) if split_in(x.name)),
    }
    files = {file for folder in near for file in _table_files(folder)} - {x.path for x in tables}
    if unread := sorted(file for file in files if split_in(file.stem) or _is_table_name(file.stem)):
        names = ", ".join(str(file.relative_to(root)) for file in unread[:10])
        note(f"{root} also has {names}, which is not read unless its path is given.")


def sidecar_rows(root: Path, encoding: str, mirrored: bool) -> list[Row]:
    """A text file for each image: NAME.gt.txt, NAME.txt or NAME.png.txt.

    It lies beside the image, or with `mirrored` in a labels/ beside the image's folder.
    """
    rows, bare = [], []
    for folder in folders(root, depth=8):
        if not (images := list(filter(is_image_name, _file_names(folder)))):
            continue
        homes = _label_folders(root, folder) if mirrored else [folder]
        exact = {name: home / name for home in homes for name in _file_names(home)}
        files = {folded(name): file for name, file in exact.items()} | exact
        for image in images:
            wanted = _sidecar_names(image) + _sidecar_names(folded(image))
            if file := next(filter(None, map(files.get, wanted)), None):
                text, taken = read_text(file, encoding)
                name = str(folder.relative_to(root) / image)
                rows.append(Row(name, label(text), "", None, file, 1, taken))
            else:
                bare.append(folder / image)
    if rows and bare:
        note(f"{len(bare)} images have no .txt beside them and are left out, such as {bare[0]}.")
    splits = splits_of(places := [Path(row.file).parent for row in rows])
    note_pooled(places, splits)
    return [row._replace(split=split) for row, split in zip(rows, splits, strict=True)]


def _label_folders(root: Path, folder: Path) -> Iterator[Path]:
    """Yields the folders that mirror one of images, as labels/train does images/train."""
    parts = folder.relative_to(root).parts
    for index, name in enumerate(parts):
        if name.lower() in _IMAGE_FOLDERS:
            for other in subfolders(root.joinpath(*parts[:index])):
                mirror = other.joinpath(*parts[index + 1 :])
                if other.name.lower() in _LABEL_FOLDERS and mirror.is_dir():
                    yield mirror


def folders(root: Path, depth: int) -> Iterator[Path]:
    yield root
    for inner in subfolders(root) if depth else ():
        yield from folders(inner, depth - 1)


def subfolders(folder: Path) -> list[Path]:
    visible = (
        entry for entry in os.scandir(folder) if not entry.name.startswith((".", "__MACOSX"))
    )
    return sorted(Path(x) for x in visible if x.is_dir() and os.access(x, os.R_OK))


def _file_names(folder: Path) -> list[str]:
    """Less hidden files, and those by which Excel locks a workbook."""
    entries = (entry for entry in os.scandir(folder) if entry.is_file())
    return sorted(entry.name for entry in entries if not entry.name.startswith((".", "~$")))


def folded(name: str) -> str:
    return label(name).lower()


def _sidecar_names(image: str) -> list[str]:
    stem = image.rpartition(".")[0]
    plain = stem.removesuffix(".bin").removesuffix(".nrm")  # As Tesseract's and Kraken's lines.
    return [f"{stem}.gt.txt", f"{plain}.gt.txt", f"{stem}.txt", f"{image}.txt"]


def _table_files(folder: Path) -> list[Path]:
    names = _file_names(folder)
    tables = [name for name in names if name.lower().endswith(SUFFIXES)]
    copies = {f"{Path(name).stem}.parquet" for name in tables if not name.endswith(".parquet")}
    sidecars = {
        name
        for x in filter(is_image_name, names if tables else ())
        for name in _sidecar_names(folded(x))
    }
    return [folder / name for name in tables if folded(name) not in sidecars and name not in copies]


def _is_table_name(stem: str) -> bool:
    known = all(word in _TABLE_WORDS or split_in(word) for word in words_in(stem))
    return known and bool(words_in(stem)) and not any(map(str.isdigit, stem))


def _one_for_each_split(folder: Path, files: list[Path]) -> list[Path]:
    splits = splits_of([Path(file.stem) for file in files])
    if len(files) > 1 and not (all(splits) and len(set(splits)) == len(splits)):
        raise _several(folder, files)
    return files


def _several(folder: Path, files: list[Path]) -> InputError:
    names = ", ".join(str(file.relative_to(folder)) for file in files[:10])
    return InputError(f"{folder} has several label files ({names}); give the path of one.")
