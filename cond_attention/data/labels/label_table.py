"""The rows of a label table: .csv, .tsv, .txt, .jsonl, .parquet or .xlsx."""

import os
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from cond_attention.data.labels.columns import ROLES, Columns
from cond_attention.data.labels.delimited import Lines, is_image_name, read_lines
from cond_attention.data.labels.paddle import paddle_lines
from cond_attention.data.labels.sheets import Converted, json_lines, parquet_lines, workbook_lines
from cond_attention.data.labels.text_files import UTF_8, read_text
from cond_attention.data.pixels.crops import Box
from cond_attention.data.records import SPLITS
from cond_attention.errors import InputError, suggest
from cond_attention.runtime.console import note

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".parquet", ".xlsx", ".token")
_SPLIT_NAMES = {name: name for name in SPLITS} | dict.fromkeys(("training", "trainset"), "train")
_SPLIT_NAMES |= dict.fromkeys(("val", "valid", "dev", "eval"), "validation")
_SPLIT_NAMES |= dict.fromkeys(("testing", "testset", "evaluation"), "test")
# A decimal comma is fine, except in 1,234, which may also be a thousand and more.
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*|,\d\d?|,\d{4,})?|\.\d+)(e[-+]?\d\d?)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\.\d{3}")


class Row(NamedTuple):
    file: str
    text: str
    split: str = ""  # Empty where the table gives none.
    box: Box | None = None
    source: Path = Path()  # The file that has the label.
    line: int = 1
    encoding: str = UTF_8

    @property
    def place(self) -> str:
        return f"{self.source}, line {self.line}"


def label(text: str) -> str:
    """Without the differences that nobody can see."""
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", text).replace("\u00a0", " ")).strip()


def words_in(name: str) -> list[str]:
    return re.findall("[a-z]+", name.lower())


def split_in(name: str) -> str:
    """The split that a file, folder or sheet is named for, as rec_gt_train is; or none."""
    splits = {_SPLIT_NAMES[word] for word in words_in(name) if word in _SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else ""


def read_table(path: Path, columns: Columns = Columns(), encoding: str = "") -> list[Row]:  # noqa: B008
    if path.suffix.lower() == ".xlsx":
        sheets, encoding = workbook_lines(path, columns.is_header, split_in), UTF_8
    elif path.suffix.lower() == ".parquet":
        sheets, encoding = {"": parquet_lines(path, columns.text_names)}, UTF_8
    else:
        text, encoding = read_text(path, encoding)
        text = text.rstrip("\0\x1a")  # Padding, and the end mark of DOS's `copy`.
        if "\0" in text[:200].partition("\n")[0]:
            raise InputError(
                f"{path} is no text, or is UTF-16 with no byte-order mark; save it as UTF-8, or "
                "give --config.data.encoding=utf-16-le."
            )
        if path.suffix.lower() == ".jsonl":
            sheets = {"": json_lines(path, text, columns.text_names)}
        else:
            sheets = {"": paddle_lines(path, text) or read_lines(path, text, columns.is_header)}
    if len(sheets) > 1 and not all(map(split_in, sheets)):
        raise InputError(
            f"{path} has labels in the sheets {', '.join(sheets)}; keep one, or name them train, "
            "validation and test."
        )
    return [
        row._replace(split=row.split or split_in(name) * (len(sheets) > 1), encoding=encoding)
        for name, lines in sheets.items()
        for row in _rows(path, lines, columns)
    ]


def _rows(path: Path, lines: Lines, columns: Columns) -> list[Row]:
    first = lines[0][1] if lines else []
    if _is_bare_list(path, first, columns):
        places, header = {"file": 0, "text": 1}, ["file", "text"]
    else:
        places, header = columns.places(path, first), [cell.casefold() for cell in first]
    _note_unused(path, lines, places)
    named = []
    for line, cells in lines:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: more cells than the {len(header)} expected; quote a text "
                "that holds the delimiter, or give every column a name in a header."
            )
        if any(cells) and [cell.casefold() for cell in cells] != header:
            found = {role: cells[place] for role, place in places.items() if place < len(cells)}
            named.append((line, dict.fromkeys(ROLES, "") | found))
    if not named:
        raise InputError(f"{path} has no rows under its header; add one for each image.")
    whole = not any("." in _THOUSANDS.sub("", x[k], 1) for _, x in named for k in Box._fields)
    rows = []
    for line, row in named:
        try:
            rows.append(_parse_row(row, whole)._replace(source=path, line=line))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    pairs = zip(rows, named, strict=True)
    if converted := [row for row, (_, cells) in pairs if isinstance(cells["text"], Converted)]:
        note(
            f"{converted[0].place}: {converted[0].text!r} is a number or date in the sheet, and "
            f"may not be what was typed ({len(converted)} in all). 007 needs a column that is "
            "formatted as text."
        )
    return rows


def _note_unused(path: Path, lines: Lines, places: dict[str, int]) -> None:
    for index, name in enumerate(lines[0][1]):
        if index in places.values():
            continue
        values = {cell.casefold() for _, cells in lines[1:] for cell in cells[index : index + 1]}
        splits = "split" not in places and any(values) and values <= {"", *_SPLIT_NAMES}
        boxes = "left" not in places and name.casefold() in ("x", "x1", "xmin", "x_min", "bbox")
        if splits or boxes:
            note(
                f"{path}'s column {name!r} is not used. --config.data.columns names the columns "
                f"for {','.join(ROLES)}, in that order."
            )


def _is_bare_list(path: Path, first: list[str], columns: Columns) -> bool:
    if not first or columns.is_header(first) or (columns.named and not columns.optional):
        return False
    return is_image_name(first[0]) or os.path.isfile(path.parent / first[0].replace("\\", "/"))


def _parse_row(row: dict[str, str], whole_boxes: bool) -> Row:
    if not row["file"]:
        raise InputError("the 'file' cell is empty; fill it in or remove the row.")
    split = row["split"].casefold()
    if split and split not in _SPLIT_NAMES:
        raise InputError(f"there is no split {row['split']!r}; {suggest(split, SPLITS)}")
    box = _parse_box([row[side] for side in Box._fields], whole_boxes)
    text = label(row["text"].strip("\0"))
    return Row(row["file"].replace("\\", "/"), text, _SPLIT_NAMES.get(split, ""), box)


def _parse_box(numbers: list[str], whole: bool) -> Box | None:
    """Among whole numbers, 1.200 may be a thousand and more."""
    if not any(numbers):
        return None
    unclear = whole and any(map(_THOUSANDS.fullmatch, numbers))
    if unclear or not all(map(_NUMBER.fullmatch, numbers)):
        raise InputError(f"the box {numbers} needs four plain numbers, such as 1200 or 12.5.")
    box = Box(*(float(number.replace(",", ".")) for number in numbers))
    if 0 < max(box) <= 1 and min(box[2:]) < 1:
        raise InputError(f"the box {numbers} is in shares of the picture; give it in pixels.")
    return box
