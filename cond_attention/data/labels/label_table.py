"""Reads the rows of a label table from a .csv, .tsv, .txt, .jsonl, .parquet or .xlsx file."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cond_attention.data.labels.columns import ROLES, Columns
from cond_attention.data.labels.delimited import Lines, is_image_name, read_lines
from cond_attention.data.labels.paddle import holds_regions, paddle_lines, paddle_regions
from cond_attention.data.labels.predictions import (
    is_json_output,
    json_output_lines,
    plain_output_lines,
)
from cond_attention.data.labels.sheets import (
    ConvertedCell,
    json_lines,
    json_objects,
    parquet_lines,
    workbook_lines,
)
from cond_attention.data.labels.text_files import UTF_8, read_text
from cond_attention.data.pixels.crops import Box
from cond_attention.data.records import SPLITS
from cond_attention.errors import InputError, suggest
from cond_attention.runtime.console import note

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".parquet", ".xlsx", ".token")
_SPLIT_NAMES = {name: name for name in SPLITS} | dict.fromkeys(("training", "trainset"), "train")
_SPLIT_NAMES |= dict.fromkeys(("val", "valid", "dev", "eval"), "validation")
_SPLIT_NAMES |= dict.fromkeys(("testing", "testset", "evaluation"), "test")
# These texts mark a region as unreadable or not yet labelled.
_UNREADABLE = ("###", "*", "TEMPORARY", "待识别")
# A decimal comma is accepted, except as in 1,234, where it could be a thousands separator.
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*|,\d\d?|,\d{4,})?|\.\d+)(e[-+]?\d\d?)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\.\d{3}")  # The dot in 1.200 could be a thousands separator too.


class Row(NamedTuple):
    """One image's label, and where that label was read from."""

    file: str
    text: str
    split: str = ""  # Empty where the table gives none.
    box: Box | None = None
    source: Path = Path()  # The file that has the label.
    line: int = 1
    encoding: str = UTF_8
    corners: Sequence[tuple[float, float]] = ()  # The text's own, if the box is around them.
    is_model_labelled: bool = False

    @property
    def location(self) -> str:
        return f"{self.source}, line {self.line}"


def region_row(file: str, text: str, corners: Sequence[tuple[float, float]]) -> Row:
    """Returns the row of a text in a detector's labels. One marked unreadable has no text."""
    box = Box(*(round(side, 1) for side in Box.around(corners)))
    return Row(
        file.replace("\\", "/"),
        "" if label(text) in _UNREADABLE else label(text),
        "",
        box,
        corners=corners,
    )


def label(text: str) -> str:
    """Normalises a label's invisible differences: line endings, spaces and Unicode composition."""
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", text).replace("\u00a0", " ")).strip()


def words_in(name: str) -> list[str]:
    return re.findall("[a-z]+", name.lower())


def split_in(name: str) -> str:
    """Returns the split that a name refers to, such as "train" for rec_gt_train.

    The name is that of a file, folder or sheet. The result is "" if it refers to no split or to
    several.
    """
    splits = {_SPLIT_NAMES[word] for word in words_in(name) if word in _SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else ""


def read_table(path: Path, columns: Columns = Columns(), encoding: str = "") -> list[Row]:  # noqa: B008
    """Reads a label table in the format that its file extension indicates."""
    if path.suffix.lower() == ".xlsx":
        sheets = workbook_lines(path, columns.is_header, split_in)
        encoding = UTF_8
    elif path.suffix.lower() == ".parquet":
        sheets = {"": parquet_lines(path, columns.text_names)}
        encoding = UTF_8
    else:
        text, encoding = read_text(path, encoding)
        text = text.rstrip("\0\x1a")  # Padding, and the end-of-file mark from DOS's `copy`.
        if "\0" in text[:200].partition("\n")[0]:
            raise InputError(
                f"{path} is no text, or is UTF-16 with no byte-order mark; save it as UTF-8, or "
                "give --config.data.encoding=utf-16-le."
            )
        if holds_regions(text):
            return [
                row._replace(source=path, line=line, encoding=encoding)
                for line, file, regions in paddle_regions(path, text)
                for row in [region_row(file, *region) for region in regions]
                or [Row(file.replace("\\", "/"), "")]
            ]
        if is_json_output(text):
            return _model_rows(path, json_output_lines(path, json_objects(path, text)), encoding)
        if path.suffix.lower() == ".jsonl":
            sheets = {"": json_lines(path, text, columns.text_names)}
        else:
            sheets = {"": paddle_lines(path, text) or read_lines(path, text, columns.is_header)}
            if answers := plain_output_lines(path, sheets[""]):
                return _model_rows(path, answers, encoding)
    if len(sheets) > 1 and not all(map(split_in, sheets)):
        raise InputError(
            f"{path} has labels in the sheets {', '.join(sheets)}; keep one, or name them train, "
            "validation and test."
        )
    return [
        row._replace(
            split=row.split or (split_in(name) if len(sheets) > 1 else ""), encoding=encoding
        )
        for name, lines in sheets.items()
        for row in parse_rows(path, lines, columns)
    ]


def _model_rows(path: Path, lines: Lines, encoding: str) -> list[Row]:
    rows = parse_rows(path, lines, Columns())
    return [row._replace(encoding=encoding, is_model_labelled=True) for row in rows]


def parse_rows(path: Path, lines: Lines, columns: Columns) -> list[Row]:
    """Converts a table's lines to rows, skipping blank lines and any copies of the header."""
    first = lines[0][1] if lines else []
    if _is_headerless(path, first, columns):
        indices = {"file": 0, "text": 1}
        header = ["file", "text"]
    else:
        indices = columns.indices(path, first)
        header = [cell.casefold() for cell in first]
    _note_unused_columns(path, lines, indices)
    raw_rows = []
    for line, cells in lines:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: more cells than the {len(header)} expected; quote a text "
                "that holds the delimiter, or give every column a name in a header."
            )
        if any(cells) and [cell.casefold() for cell in cells] != header:
            by_role = {role: cells[index] for role, index in indices.items() if index < len(cells)}
            raw_rows.append((line, dict.fromkeys(ROLES, "") | by_role))
    if not raw_rows:
        raise InputError(f"{path} has no rows under its header; add one for each image.")
    integer_boxes = not any(
        "." in _THOUSANDS.sub("", row[side], 1) for _, row in raw_rows for side in Box._fields
    )
    rows = []
    for line, row in raw_rows:
        try:
            rows.append(_parse_row(row, integer_boxes)._replace(source=path, line=line))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    pairs = zip(rows, raw_rows, strict=True)
    converted = [row for row, (_, cells) in pairs if isinstance(cells["text"], ConvertedCell)]
    if converted:
        note(
            f"{converted[0].location}: {converted[0].text!r} is a number or date in the sheet, and "
            f"may not be what was typed ({len(converted)} in all). 007 needs a column that is "
            "formatted as text."
        )
    return rows


def _note_unused_columns(path: Path, lines: Lines, indices: dict[str, int]) -> None:
    """Warns of unused columns that look as if they hold splits or boxes."""
    for index, name in enumerate(lines[0][1]):
        if index in indices.values():
            continue
        values = {cell.casefold() for _, cells in lines[1:] for cell in cells[index : index + 1]}
        looks_like_split = "split" not in indices and any(values) and values <= {"", *_SPLIT_NAMES}
        looks_like_box = "left" not in indices and name.casefold() in (
            "x",
            "x1",
            "xmin",
            "x_min",
            "bbox",
        )
        if looks_like_split or looks_like_box:
            note(
                f"{path}'s column {name!r} is not used. --config.data.columns names the columns "
                f"for {','.join(ROLES)}, in that order."
            )


def _is_headerless(path: Path, first: list[str], columns: Columns) -> bool:
    """Returns whether a table starts directly with an image's row, given its first cells."""
    if not first or columns.is_header(first) or (columns.named and not columns.optional):
        return False
    return is_image_name(first[0]) or os.path.isfile(path.parent / first[0].replace("\\", "/"))


def _parse_row(row: dict[str, str], integer_boxes: bool) -> Row:
    if not row["file"]:
        raise InputError("the 'file' cell is empty; fill it in or remove the row.")
    split = row["split"].casefold()
    if split and split not in _SPLIT_NAMES:
        raise InputError(f"there is no split {row['split']!r}; {suggest(split, SPLITS)}")
    box = _parse_box([row[side] for side in Box._fields], integer_boxes)
    text = label(row["text"].strip("\0"))
    return Row(row["file"].replace("\\", "/"), text, _SPLIT_NAMES.get(split, ""), box)


def _parse_box(numbers: list[str], integer_boxes: bool) -> Box | None:
    """Parses a box's four cells, or returns None if they are all empty.

    `integer_boxes` says that the table's other coordinates are integers. Then 1.200 is rejected,
    because it could mean 1200.
    """
    if not any(numbers):
        return None
    ambiguous = integer_boxes and any(map(_THOUSANDS.fullmatch, numbers))
    if ambiguous or not all(map(_NUMBER.fullmatch, numbers)):
        raise InputError(f"the box {numbers} needs four plain numbers, such as 1200 or 12.5.")
    box = Box(*(float(number.replace(",", ".")) for number in numbers))
    if 0 < max(box) <= 1 and min(box[2:]) < 1:
        raise InputError(f"the box {numbers} is in shares of the picture; give it in pixels.")
    return box
