"""Splits a text file into table cells, in the dialects that people and common tools write."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from cond_attention.data.pixels.images import SUFFIXES
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

# The line number and cells of each line of a table, starting at the header or the first row.
Lines = list[tuple[int, list[str]]]
IsHeader = Callable[[Sequence[str]], bool]

TITLE_LINES = 50  # How many lines at the top of a file are searched for the start of the table.
_DELIMITERS = ",;\t|"
_IMAGE_EXTENSION = rf"\.(?i:{'|'.join(suffix[1:] for suffix in sorted(SUFFIXES))})"
# An image's name at the start of a line, and the delimiter that follows it, if any.
_FIRST_CELL = re.compile(rf'\s*"?([^\t]+?{_IMAGE_EXTENSION})"?(?: *([{_DELIMITERS}])| |$)')
_MARKDOWN = re.compile(r"\s*(```\w*|\|(\s*:?-+:?\s*\|)+)\s*")  # A code fence, or a table's rule.
_NUMBERED = re.compile(
    rf"({_IMAGE_EXTENSION})#\d+\t"
)  # Flickr's numbered captions, as in NAME.jpg#0.
_ICDAR = re.compile(
    rf'([^,"]+{_IMAGE_EXTENSION}), "((?:[^"\\]|\\.)*)"'
)  # The text has backslash escapes.
_MJ_SYNTH = re.compile(r"(.*\d_([^/]+)_(\d+)\.jpg) \3")  # The number is the word's lexicon index.
_EASY_OCR_HEADER = ["filename", "words"]  # EasyOCR's label is everything after the first comma.


def is_image_name(cell: str) -> bool:
    return bool(re.search(rf"{_IMAGE_EXTENSION}$", cell))


def table_start(lines: Sequence[Sequence[str]], is_header: IsHeader) -> int:
    """Returns the index of the header, or without a known header of the first line after a title.

    A line is more than a title if it has several filled cells or an image's name.
    """
    headers = [index for index, cells in enumerate(lines) if is_header(cells)]
    rows = (
        index
        for index, cells in enumerate(lines)
        if sum(map(bool, cells)) > 1 or any(map(is_image_name, cells))
    )
    return headers[0] if headers else next(rows, 0)


def read_lines(path: Path, text: str, is_header: IsHeader) -> Lines:
    """Parses a text table into numbered lines of cells, detecting its delimiter and quoting."""
    lines = list(map(_clean_line, io.StringIO(text, newline="")))
    if any(lines) and all(map(_ICDAR.fullmatch, filter(None, lines))):
        matches = enumerate(map(_ICDAR.fullmatch, lines), start=1)
        return [
            (number, [match[1], re.sub(r'\\(["\\])', r"\1", match[2]).strip()])
            for number, match in matches
            if match
        ]
    top = [line[:10_000] for line in lines[:TITLE_LINES]]
    delimiter = _detect_delimiter(top, is_header)
    if delimiter == " ":
        start = next(index for index, line in enumerate(top) if _FIRST_CELL.match(line))
        return list(enumerate(map(_split_name_and_text, lines[start:]), start + 1))
    top_cells = [_split(line, delimiter) for line in top]
    start = table_start(top_cells, is_header)
    easy_ocr = top_cells[start : start + 1] == [_EASY_OCR_HEADER]
    rest = lines[start:]
    if (easy_ocr or delimiter in "\t|") and not _is_quoted(path, "\n".join(rest), delimiter):
        split = (line.split(delimiter, 1 if easy_ocr else -1) for line in rest)
        return list(enumerate(([cell.strip() for cell in cells] for cells in split), start + 1))
    return list(_quoted_lines(path, rest, start, delimiter))


def _clean_line(line: str) -> str:
    """Removes a line's ending, byte-order mark and Flickr caption number, and blanks Markdown.

    Concatenated files have a byte-order mark each, so one can start any line.
    """
    line = _NUMBERED.sub(r"\1\t", line.rstrip(" \r\n").lstrip("\ufeff"))
    return "" if _MARKDOWN.fullmatch(line) else line


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _detect_delimiter(top: list[str], is_header: IsHeader) -> str:
    """Returns the delimiter of a table, given its first lines.

    It is the delimiter that gives a known header, or else the character after the first image's
    name, or else the delimiter that occurs in the most lines.
    """
    for line in top:
        for delimiter in _DELIMITERS:
            if is_header(_split(line, delimiter)):
                return delimiter
    for match in filter(None, map(_FIRST_CELL.match, top)):
        if match[0] != match.string:
            return match[2] or " "
    return max("\t,;|", key=lambda delimiter: sum(delimiter in line for line in top))


def _split_name_and_text(line: str) -> list[str]:
    """Splits a line of a space-separated list into the image's name and its label."""
    if match := _MJ_SYNTH.fullmatch(line):
        return [match[1], match[2]]
    match = _FIRST_CELL.match(line)
    rest = line[match.end(1) :].removeprefix('"') if match else ""
    return [match[1] if match else line.strip(), rest.strip()]


def _is_quoted(path: Path, text: str, delimiter: str) -> bool:
    """Returns whether a CSV writer could have added every quotation mark in the table.

    If not, they are all part of the labels. A writer quotes whole cells: either all cells, or those
    that need it. A cell with both a line break and the delimiter is taken to be several rows
    between two stray quotation marks.
    """
    if text.startswith('"'):  # The first cell is a header or a file name, and not a label.
        return True
    inside = rf'(?:[^"{delimiter}]|"")*+|(?:[^"\n]|"")*+'
    cell = re.compile(rf'(?<![^{delimiter}\n]) *"({inside})" *(?![^{delimiter}\n])')
    quoted = cell.findall(text)
    if not quoted or '"' in cell.sub("", text):
        return False
    needed = all(re.search(f'[",;\n{delimiter}]', content) for content in quoted)
    if needed and not any(re.search(f'["\n{delimiter}]', content) for content in quoted):
        note(
            f'{path} has "{quoted[0]}", whose quotation marks are taken as a spreadsheet\'s and '
            "not as text. If they are text, save the table as .csv or .xlsx."
        )
    return needed


def _quoted_lines(
    path: Path, lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Yields the line number and cells of each row, by CSV's quoting rules.

    `start` is the number of lines in the file before `lines`.
    """
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            for cell in cells:
                if "\n" in cell and delimiter in cell and re.search(rf"{_IMAGE_EXTENSION}\b", cell):
                    raise csv.Error("one opens here, and takes in the rows that follow")
            yield line, [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: check the quotation marks ({error}).") from error
