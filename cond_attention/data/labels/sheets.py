"""The cells of an Excel workbook, of a file of JSON lines, and of a Parquet file."""

import io
import json
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from cond_attention.data.labels.delimited import TITLE_LINES, IsHeader, Lines, table_start
from cond_attention.errors import InputError


class Converted(str):
    """A cell that a spreadsheet holds as a number or a date, and no longer as it was typed."""


def workbook_lines(
    path: Path, is_header: IsHeader, is_wanted: Callable[[str], object]
) -> dict[str, Lines]:
    """By the sheet's name: those with a header or a wanted name, or else the first."""
    import openpyxl  # Slow to import.

    file = io.BytesIO(path.read_bytes())
    try:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {sheet.title: _filled_lines(sheet) for sheet in book.worksheets}
    except Exception as error:  # Its errors have no common class.
        raise InputError(f"{path} is damaged, locked or no .xlsx file; save it again.") from error
    tops = {name: [cells for _, cells in x[:TITLE_LINES]] for name, x in sheets.items() if x}
    chosen = [name for name, top in tops.items() if any(map(is_header, top)) or is_wanted(name)]
    return {x: sheets[x][table_start(tops[x], is_header) :] for x in chosen or list(tops)[:1]} or {
        "": []
    }


def _filled_lines(sheet: Any) -> Lines:
    sheet.reset_dimensions()  # One formatted cell may make it claim billions.
    lines = ((number, list(map(_cell, row))) for number, row in enumerate(sheet.rows, 1) if row)
    return [(number, cells) for number, cells in lines if any(cells)]


def _cell(cell: Any) -> str:
    if cell.value is None or isinstance(cell.value, str):
        return (cell.value or "").replace("_x000D_", "").strip()  # How Excel writes a return.
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))  # As the sheet shows it.
    return Converted(cell.value)


def json_lines(path: Path, text: str, plural: Collection[str]) -> Lines:
    objects = []
    for number, line in enumerate(io.StringIO(text, newline=""), start=1):
        try:
            value = json.loads(line.strip() or "{}", parse_int=str, parse_float=str, strict=False)
            json.dumps(value, ensure_ascii=False).encode()  # JSON can spell half a character.
            objects.append((number, {key.casefold(): cell for key, cell in value.items()}))
        except (ValueError, AttributeError, RecursionError) as error:
            raise InputError(f"{path}, line {number} is no JSON object; repair it.") from error
    return _object_lines(objects, plural)


def parquet_lines(path: Path, plural: Collection[str]) -> Lines:
    import pyarrow.parquet  # Slow to import.

    try:
        table = pyarrow.parquet.read_table(pyarrow.BufferReader(path.read_bytes()))
        embedded = [x.name for x in table.schema if "bytes: binary" in str(x.type)]
        rows = table.drop_columns(embedded).to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} is damaged or no Parquet file; save it again.") from error
    if embedded:
        raise InputError(f"{path} holds its images; save them as files, beside a metadata.parquet.")
    folded = ({key.casefold(): cell for key, cell in row.items()} for row in rows)
    return _object_lines(list(enumerate(folded, start=1)), plural)


def _object_lines(listed: list[tuple[int, dict[str, Any]]], plural: Collection[str]) -> Lines:
    """The keys are the header. A list under a `plural` key gives a row for each item."""
    objects = []
    for number, found in listed:
        key = next((key for key in plural if isinstance(found.get(key), list)), None)
        rows = [found | {key: item} for item in found[key] or [""]] if key else [found]
        objects += [(number, row) for row in rows]
    header = list(dict.fromkeys(key for _, row in objects for key in row))
    cells = ((n, [row.get(key) for key in header]) for n, row in objects)
    return [
        (0, header),
        *((n, ["" if x is None else str(x).strip() for x in row]) for n, row in cells),
    ]
