"""The two kinds of list in which PaddleOCR and its labelling tool, PPOCRLabel, put JSON."""

import json
import re
from pathlib import Path

from cond_attention.data.labels.delimited import Lines
from cond_attention.data.pixels.crops import Box
from cond_attention.errors import InputError

_IMAGES = re.compile(r'^ *\[ *".*" *\] *\t', re.MULTILINE)  # Several images of one text.
_REGIONS = re.compile(r'[^\t\n]+\t\[(\{"|\]\s*$)', re.MULTILINE)  # The texts in one image.
_UNREADABLE = ("###", "*", "TEMPORARY", "待识别", "")


def holds_regions(text: str) -> bool:
    return bool(_REGIONS.match(text.lstrip()))


def paddle_lines(path: Path, text: str) -> Lines | None:
    """Returns a header and a row for each image or region; or None for any other table."""
    if not ((regions := holds_regions(text)) or _IMAGES.search(text)):
        return None
    lines: Lines = [(0, ["file", "text", *Box._fields])]
    for number, line in enumerate(re.split("\r\n?|\n", text), start=1):
        first, _, rest = (part.strip() for part in line.partition("\t"))
        try:
            if first and regions:
                rows = _regions(_beside(path, first), rest)
            else:
                files = json.loads(first) if _IMAGES.match(line) else [first]
                rows = [[file + "", rest] for file in files]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(
                f"{path}, line {number} is not PaddleOCR's JSON; repair it."
            ) from error
        lines += [(number, row) for row in rows]
    return lines


def _beside(table: Path, file: str) -> str:
    """PPOCRLabel starts each path with the name that its folder had at the time."""
    name = re.split(r"[/\\]", file)[-1]
    return name if (table.parent / name).is_file() and not (table.parent / file).exists() else file


def _regions(file: str, listed: str) -> list[list[str]]:
    rows = []
    for region in json.loads(listed):
        if region["transcription"] not in _UNREADABLE and not region.get("difficult"):
            xs, ys = zip(*region["points"], strict=True)
            box = min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
            rows.append([file, region["transcription"].strip(), *(f"{x:.1f}" for x in box)])
    return rows
