"""Reads table cells from Excel workbooks, JSON Lines files and Parquet files."""

import io
import json
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from cond_attention.data.labels.delimited import TITLE_LINES, IsHeader, Lines, table_start
from cond_attention.errors import InputError


class ConvertedCell(str):
    """The text of a cell that is stored as a number or a date, and may not be what was typed."""


def workbook_lines(
    path: Path, is_header: IsHeader, is_wanted: Callable[[str], object]
) -> dict[str, Lines]:
    """Returns the lines of a workbook's label sheets, by sheet name.

    These are the sheets that have a header or whose name passes `is_wanted`, or else the first
    sheet that is not empty.
    """
    import openpyxl  # It is slow to import.

    file = io.BytesIO(path.read_bytes())
    try:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {sheet.title: _filled_lines(sheet) for sheet in book.worksheets}
    except Exception as error:  # openpyxl's errors have no common base class.
        raise InputError(f"{path} is damaged, locked or no .xlsx file; save it again.") from error
    tops = {
        name: [cells for _, cells in lines[:TITLE_LINES]] for name, lines in sheets.items() if lines
    }
    chosen = [name for name, top in tops.items() if any(map(is_header, top)) or is_wanted(name)]
    chosen = chosen or list(tops)[:1]
    tables = {name: sheets[name][table_start(tops[name], is_header) :] for name in chosen}
    return tables or {"": []}


def _filled_lines(sheet: Any) -> Lines:
    """Returns the number and cells of each row of a sheet that is not empty."""
    sheet.reset_dimensions()  # One formatted cell can make a sheet claim billions of cells.
    lines = (
        (number, list(map(_cell_text, row))) for number, row in enumerate(sheet.rows, 1) if row
    )
    return [(number, cells) for number, cells in lines if any(cells)]


def _cell_text(cell: Any) -> str:
    if cell.value is None or isinstance(cell.value, str):
        # Excel writes a carriage return as _x000D_.
        return (cell.value or "").replace("_x000D_", "").strip()
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))  # The sheet shows these zeros.
    return ConvertedCell(cell.value)


def json_lines(path: Path, text: str, list_keys: Collection[str]) -> Lines:
    """Parses one JSON object per line into a table."""
    return _object_lines(json_objects(path, text), list_keys)


def json_objects(path: Path, text: str) -> list[tuple[int, dict[str, Any]]]:
    """Returns each line's number and JSON object, keeping numbers as they are written."""
    objects = []
    for number, line in enumerate(io.StringIO(text, newline=""), start=1):
        try:
            value = json.loads(line.strip() or "{}", parse_int=str, parse_float=str, strict=False)
            json.dumps(value, ensure_ascii=False).encode()  # This rejects unpaired surrogates.
            objects.append((number, {key.casefold(): cell for key, cell in value.items()}))
        except (ValueError, AttributeError, RecursionError) as error:
            raise InputError(f"{path}, line {number} is no JSON object; repair it.") from error
    return objects


def parquet_lines(path: Path, list_keys: Collection[str]) -> Lines:
    """Reads a Parquet file as a table, and rejects one that has the images embedded in it."""
    import pyarrow.parquet  # It is slow to import.

    try:
        table = pyarrow.parquet.read_table(pyarrow.BufferReader(path.read_bytes()))
        embedded = [field.name for field in table.schema if "bytes: binary" in str(field.type)]
        rows = table.drop_columns(embedded).to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} is damaged or no Parquet file; save it again.") from error
    if embedded:
        raise InputError(f"{path} holds its images; save them as files, beside a metadata.parquet.")
    folded = ({key.casefold(): cell for key, cell in row.items()} for row in rows)
    return _object_lines(list(enumerate(folded, start=1)), list_keys)


def _object_lines(
    numbered_objects: list[tuple[int, dict[str, Any]]], list_keys: Collection[str]
) -> Lines:
    """Converts numbered objects to a table whose header is their keys.

    A list under one of `list_keys` gives a row for each of its items.
    """
    objects = []
    for number, fields in numbered_objects:
        key = next((key for key in list_keys if isinstance(fields.get(key), list)), None)
        rows = [fields | {key: item} for item in fields[key] or [""]] if key else [fields]
        objects += [(number, row) for row in rows]
    header = list(dict.fromkeys(key for _, row in objects for key in row))
    cells = ((number, [row.get(key) for key in header]) for number, row in objects)
    return [
        (0, header),
        *(
            (number, ["" if cell is None else str(cell).strip() for cell in row])
            for number, row in cells
        ),
    ]
