"""Reads the output of `predict`, plain or JSON, as a table of labels."""

import json
import re
from pathlib import Path
from typing import Any

from cond_attention.data.labels.delimited import Lines, is_image_name
from cond_attention.data.pixels.crops import Box
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

_HEADER = ["file", "text", *Box._fields]
_JSON_START = re.compile(
    r'\s*\{("model": ?".*?", ?)?"file": ?"[^\n]*", ?"text": ?"(.*", ?"confidence":|[^\n]{999})'
)
# A confidence, which a spreadsheet may have given a decimal comma.
_CONFIDENCE = re.compile(r"0([.,]\d+)?|1([.,]0+)?([eE]\+0+)?|\d([.,]\d+)?[eE]-\d+")
_ESCAPE = re.compile(r"\\([ntr])")
_PAGE = re.compile(r"#page=(\d+)$")


def is_json_output(text: str) -> bool:
    return bool(_JSON_START.match(text))


def json_output_lines(path: Path, objects: list[tuple[int, dict[str, Any]]]) -> Lines:
    """Returns a row for each accepted answer, or for each of its regions if those were cut out."""
    if len({entry.get("model") for _, entry in objects if entry}) > 1:
        raise InputError(f"{path} has the answers of several models; predict without --compare.")
    kept = [
        (number, entry)
        for number, entry in objects
        if entry and entry.get("accepted", True) and int(entry.get("page", 1)) == 1
    ]
    lines: Lines = []
    for number, entry in kept:
        regions = entry.get("regions") or []
        is_whole = len(regions) == 1 and not any(map(float, regions[0]["box"][:2]))
        # If the text was corrected by hand, the regions no longer hold it.
        is_unchanged = entry["text"].split() == " ".join(x["text"] for x in regions).split()
        has_boxes = regions and is_unchanged and not is_whole
        rows = [[x["text"], *x["box"]] for x in regions] if has_boxes else [[entry["text"]]]
        lines += [(number, [entry["file"], *row]) for row in rows]
    return _with_header(path, lines, sum(bool(entry) for _, entry in objects) - len(kept))


def plain_output_lines(path: Path, lines: Lines) -> Lines | None:
    """Returns a row for each accepted answer, or None if the lines are not `predict`'s.

    Of an image's several lines, the first has the best answer.
    """
    filled = [(number, [*cells, ""]) for number, cells in lines if any(cells)]
    if not (
        filled
        and all(
            len(cells) > 3
            and _CONFIDENCE.fullmatch(cells[2])
            and "".join(cells[3:]) in ("", "rejected")
            for _, cells in filled
        )
    ):
        return None
    if not any(is_image_name(_PAGE.sub("", cells[0])) for _, cells in filled):
        return None
    best = {cells[0]: (number, cells) for number, cells in reversed(filled)}
    rows = [
        (
            number,
            [file.removesuffix("#page=1"), _ESCAPE.sub(lambda x: json.loads(f'"{x[0]}"'), text)],
        )
        for number, (file, text, _, verdict, *_) in sorted(best.values())
        if not verdict and not _PAGE.search(file.removesuffix("#page=1"))
    ]
    return _with_header(path, rows, len(best) - len(rows))


def _with_header(path: Path, lines: Lines, num_left_out: int) -> Lines:
    if not lines:
        raise InputError(f"{path} has only rejected answers; lower --min-confidence.")
    left_out = (
        f", without {num_left_out} that are rejected or of later pages" if num_left_out else ""
    )
    note(f"{path} is the output of predict. Its answers are taken as labels{left_out}.")
    return [(0, _HEADER), *lines]
