"""The cells of a table in a text file, as people, spreadsheets and other tools write it."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from cond_attention.data.pixels.images import SUFFIXES
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

Lines = list[tuple[int, list[str]]]  # Each one's number and cells, from the header or first row on.
IsHeader = Callable[[Sequence[str]], bool]

TITLE_LINES = 50
_DELIMITERS = ",;\t|"
_ENDING = rf"\.(?i:{'|'.join(suffix[1:] for suffix in sorted(SUFFIXES))})"
_FIRST_CELL = re.compile(rf'\s*"?([^\t]+?{_ENDING})"?(?: *([{_DELIMITERS}])| |$)')
_MARKDOWN = re.compile(r"\s*(```\w*|\|(\s*:?-+:?\s*\|)+)\s*")
_NUMBERED = re.compile(rf"({_ENDING})#\d+\t")
_ICDAR = re.compile(rf'([^,"]+{_ENDING}), "((?:[^"\\]|\\.)*)"')  # A backslash escapes.
_MJ_SYNTH = re.compile(r"(.*\d_([^/]+)_(\d+)\.jpg) \3")  # The number is the word's in a lexicon.
_EASY_OCR = ["filename", "words"]  # It takes all after the first comma as the label.


def is_image_name(cell: str) -> bool:
    return bool(re.search(rf"{_ENDING}$", cell))


def table_start(lines: Sequence[Sequence[str]], is_header: IsHeader) -> int:
    """At the header; or without a known one, at the first line that is more than a title."""
    headers = [i for i, cells in enumerate(lines) if is_header(cells)]
    rows = (i for i, x in enumerate(lines) if sum(map(bool, x)) > 1 or any(map(is_image_name, x)))
    return headers[0] if headers else next(rows, 0)


def read_lines(path: Path, text: str, is_header: IsHeader) -> Lines:
    lines = list(map(_tidied, io.StringIO(text, newline="")))
    if any(lines) and all(map(_ICDAR.fullmatch, filter(None, lines))):
        found = enumerate(map(_ICDAR.fullmatch, lines), start=1)
        return [(n, [x[1], re.sub(r'\\(["\\])', r"\1", x[2]).strip()]) for n, x in found if x]
    delimiter = _delimiter(top := [line[:10_000] for line in lines[:TITLE_LINES]], is_header)
    if delimiter == " ":
        start = next(index for index, line in enumerate(top) if _FIRST_CELL.match(line))
        return list(enumerate(map(_name_and_rest, lines[start:]), start + 1))
    start = table_start(heads := [_split(line, delimiter) for line in top], is_header)
    easy_ocr, rest = heads[start : start + 1] == [_EASY_OCR], lines[start:]
    if (easy_ocr or delimiter in "\t|") and not _is_quoted(path, "\n".join(rest), delimiter):
        split = (line.split(delimiter, 1 if easy_ocr else -1) for line in rest)
        return list(enumerate(([cell.strip() for cell in cells] for cells in split), start + 1))
    return list(_quoted_lines(path, rest, start, delimiter))


def _tidied(line: str) -> str:
    """Files that were joined have a byte-order mark each. Flickr's lists number each caption."""
    line = _NUMBERED.sub(r"\1\t", line.rstrip(" \r\n").lstrip("\ufeff"))
    return "" if _MARKDOWN.fullmatch(line) else line


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _delimiter(top: list[str], is_header: IsHeader) -> str:
    """The header shows it; or else what follows the first image's name; or else the commonest."""
    for line in top:
        for delimiter in _DELIMITERS:
            if is_header(_split(line, delimiter)):
                return delimiter
    for found in filter(None, map(_FIRST_CELL.match, top)):
        if found[0] != found.string:
            return found[2] or " "
    return max("\t,;|", key=lambda delimiter: sum(delimiter in line for line in top))


def _name_and_rest(line: str) -> list[str]:
    if found := _MJ_SYNTH.fullmatch(line):
        return [found[1], found[2]]
    found = _FIRST_CELL.match(line)
    rest = line[found.end(1) :].removeprefix('"') if found else ""
    return [found[1] if found else line.strip(), rest.strip()]


def _is_quoted(path: Path, text: str, delimiter: str) -> bool:
    """Whether a CSV writer put every quotation mark there. Otherwise they are all text.

    A writer quotes whole cells: all of them, or those that need it. No cell of its holds both a
    line break and the delimiter, as rows between two stray marks would.
    """
    if text.startswith('"'):  # A header, or a file's name.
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
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            for cell in cells:
                if "\n" in cell and delimiter in cell and re.search(rf"{_ENDING}\b", cell):
                    raise csv.Error("one opens here, and takes in the rows that follow")
            yield line, [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: check the quotation marks ({error}).") from error
