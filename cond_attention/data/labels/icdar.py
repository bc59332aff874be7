"""Reads the layout of the ICDAR competitions: for each image, a file with a line per text."""

import collections
import re
from pathlib import Path

from cond_attention.data.labels.delimited import is_image_name
from cond_attention.data.labels.label_table import Row, region_row
from cond_attention.data.labels.layouts import beginning, file_names, fold_name, folders
from cond_attention.data.labels.split_folders import note_pooled, splits_of
from cond_attention.data.labels.text_files import read_text
from cond_attention.data.pixels.crops import Box
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

_NUMBER = r"(-?\d+(?:\.\d+)?)"
# Since 2015 a line has four corners and the text. In 2013 it had four edges and the quoted text.
_CORNERS = re.compile(rf"{_NUMBER} *[,;\t] *" * 8 + "(.*)")
_EDGES = re.compile(rf"{_NUMBER}[, ] *" * 4 + '"(.*)"')
# The multilingual competitions name the script before the text.
_SCRIPT = re.compile("(Latin|Arabic|Chinese|Japanese|Korean|Bangla|Hindi|Symbols|Mixed|None),")


def icdar_rows(root: Path, encoding: str) -> list[Row]:
    """Returns a row for each text in each image, or no rows if the folder has another layout.

    An image's file is NAME.txt, gt_NAME.txt or NAME.csv, in any folder of the same split.
    """
    label_files = collections.defaultdict(list)
    images = []
    for folder in folders(root, depth=3):
        names = file_names(folder)
        images += [folder / name for name in names if is_image_name(name)]
        files = [folder / name for name in names if name.lower().endswith((".txt", ".csv"))]
        if any(map(_starts_with_region, files[:5])):
            for file in files:
                label_files[fold_name(file.stem).removeprefix("gt_")].append(file)
    labelled = [image for image in images if fold_name(image.stem) in label_files]
    if not labelled:
        return []
    if len(labelled) < len(images):
        example = min(set(images) - set(labelled))
        note(
            f"{len(images) - len(labelled)} images have no file of boxes and are left out, "
            f"such as {example}."
        )

    image_folders = [image.parent.relative_to(root) for image in labelled]
    splits = splits_of(image_folders)
    note_pooled(image_folders, splits)
    rows = []
    for image, split in zip(labelled, splits, strict=True):
        file = _file_for(image, split, label_files[fold_name(image.stem)], root)
        rows += [
            row._replace(split=split)
            for row in _read_file(file, str(image.relative_to(root)), encoding)
        ]
    return rows


def _starts_with_region(file: Path) -> bool:
    line = beginning(file, 400).strip().partition("\n")[0].strip()
    return bool(_CORNERS.fullmatch(line) or _EDGES.fullmatch(line))


def _file_for(image: Path, split: str, files: list[Path], root: Path) -> Path:
    """Chooses among the files with an image's name: the one beside it, or that of its split."""
    if len(files) > 1:
        splits = splits_of([file.parent.relative_to(root) for file in files])
        of_split = [file for file, own in zip(files, splits, strict=True) if own == split]
        files = [file for file in files if file.parent == image.parent] or of_split or files
    if len(files) > 1:
        raise InputError(f"The boxes of {image} may be in {files[0]} or {files[1]}; remove one.")
    return files[0]


def _read_file(file: Path, image: str, encoding: str) -> list[Row]:
    """Returns a row for each line of a file, or one row with no text if it has no lines."""
    text, used_encoding = read_text(file, encoding)
    lines = [
        (number, line.strip())
        for number, line in enumerate(re.split("\r\n?|\n", text), 1)
        if line.strip()
    ]
    regions = []
    for number, line in lines:
        if found := _CORNERS.fullmatch(line):
            values = list(map(float, found.groups()[:8]))
            corners = list(zip(values[::2], values[1::2], strict=True))
        elif found := _EDGES.fullmatch(line):
            left, top, right, bottom = map(float, found.groups()[:4])
            corners = Box(left, top, right - left, bottom - top).corners
        else:
            raise InputError(
                f"{file}, line {number} needs eight coordinates and then a text; repair it."
            )
        regions.append((number, found.groups()[-1], corners))
    has_scripts = all(_SCRIPT.match(label) for _, label, _ in regions)
    rows = [
        region_row(image, label.partition(",")[2] if has_scripts else label, corners)._replace(
            line=number
        )
        for number, label, corners in regions
    ]
    return [row._replace(source=file, encoding=used_encoding) for row in rows or [Row(image, "")]]
