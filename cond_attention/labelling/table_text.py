"""Edits the text of a CSV table, leaving every other cell, row and line exactly as it was."""

import io
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from cond_attention.data.labels.columns import Columns
from cond_attention.data.labels.delimited import read_lines
from cond_attention.data.labels.label_table import Row, parse_rows
from cond_attention.data.pixels.crops import Box
from cond_attention.errors import InputError
from cond_attention.labelling.entries import Entry

HEADER = "file,text\n"
_FORMULA = re.compile(r"[=+@]|-(?![\d.,]+$)")  # A spreadsheet would evaluate such a cell.


class TableText:
    """A table's text in pieces, each of which is one row, or lines that are not rows."""

    def __init__(self, path: Path, text: str, columns: Columns) -> None:
        lines = read_lines(path, text, columns.is_header)
        physical = list(io.StringIO(text, newline=""))
        header_number, header = lines[0] if lines else (1, [])
        self._delimiter = _delimiter(
            path, physical[header_number - 1] if lines else "", header, columns
        )
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._indices = columns.indices(path, header)
        self._names = [name.casefold() for name in header]
        self._path = path

        starts = [0, *(number - 1 for number, _ in lines), len(physical)]
        self._pieces = ["".join(physical[a:b]) for a, b in itertools.pairwise(starts)]
        if not self._pieces[-1].endswith(("\n", "\r")):
            self._pieces[-1] += self._newline
        piece_at = {number: piece for piece, (number, _) in enumerate(lines, start=1)}
        has_rows = any(any(cells) for _, cells in lines[1:])
        rows = parse_rows(path, lines, columns) if has_rows else []
        self.rows: dict[int, Row] = {piece_at[row.line]: row for row in rows}  # By piece.

    def __str__(self) -> str:
        return "".join(self._pieces)

    def add(self, row: Row) -> int:
        """Appends a row, and returns its piece."""
        piece = len(self._pieces)
        self._pieces.append(self._delimiter * (len(self._names) - 1) + self._newline)
        self.rows[piece] = row._replace(text="", box=None)
        self._set_cells(piece, {"file": row.file} | ({"split": row.split} if row.split else {}))
        self.change(piece, Entry(row.text, row.box))
        return piece

    def change(self, piece: int, entry: Entry) -> None:
        row = self.rows[piece]
        if entry.text != row.text:
            self._set_cells(piece, {"text": entry.text})
        if entry.box != row.box:
            sides = [f"{side:.10g}" for side in entry.box] if entry.box else [""] * 4
            self._set_cells(piece, dict(zip(Box._fields, sides, strict=True)))
        self.rows[piece] = row._replace(text=entry.text, box=entry.box)

    def remove(self, piece: int) -> None:
        self._pieces[piece] = ""
        del self.rows[piece]

    def _set_cells(self, piece: int, values: Mapping[str, str]) -> None:
        if missing := [role for role in values if role not in self._indices]:
            self._add_columns(missing)
        self._write(piece, {self._indices[role]: value for role, value in values.items()})

    def _add_columns(self, roles: Sequence[str]) -> None:
        if taken := set(roles) & set(self._names):
            raise InputError(f"{self._path} needs its column {taken.pop()!r} for boxes; rename it.")
        new = dict(enumerate(roles, start=len(self._names)))
        self._names += roles
        self._indices |= {role: index for index, role in new.items()}
        self._write(1, new)
        for piece in self.rows:
            self._write(piece, {})

    def _write(self, piece: int, values: Mapping[int, str]) -> None:
        """Replaces some of a piece's cells, by their column, and adds any that it lacks."""
        content = self._pieces[piece].rstrip("\r\n")
        ending = self._pieces[piece][len(content) :]
        cell = rf'{self._delimiter}( *"(?:[^"]|"")*" *|[^{self._delimiter}]*)'
        cells = re.findall(cell, self._delimiter + content)
        cells += [""] * (len(self._names) - len(cells))
        for index, value in values.items():
            cells[index] = self._cell(value)
        self._pieces[piece] = self._delimiter.join(cells) + ending

    def _cell(self, value: str) -> str:
        # A space keeps a spreadsheet from evaluating the cell, and is dropped when it is read.
        value = f" {value}" if _FORMULA.match(value) else value
        needs_quotes = value.startswith(" ") or re.search('[",;\n]', value)
        return '"{}"'.format(value.replace('"', '""')) if needs_quotes else value


def _delimiter(path: Path, line: str, header: list[str], columns: Columns) -> str:
    """Returns the delimiter of a table that rows can be added to, given its header's line."""
    if header == ["filename", "words"]:
        raise InputError(
            f"{path} is EasyOCR's table, which is never changed. Give it another name, and its "
            "labels will be copied to a new labels.csv."
        )
    delimiter = max(",;", key=line.count)
    if not (columns.is_header(header) and line.count(delimiter) >= len(header) - 1):
        raise InputError(
            f"{path} needs commas or semicolons, and a header such as file,text. Or give it "
            "another name, and its labels will be copied to a new labels.csv."
        )
    return delimiter
