"""Reads the two kinds of list with JSON in them that PaddleOCR and its tool PPOCRLabel write."""

import json
import re
from pathlib import Path

from cond_attention.data.labels.delimited import Lines
from cond_attention.data.pixels.crops import Box
from cond_attention.errors import InputError

_IMAGES = re.compile(r'^ *\[ *".*" *\] *\t', re.MULTILINE)  # Several images of one text.
_REGIONS = re.compile(r'[^\t\n]+\t\[(\{"|\]\s*$)', re.MULTILINE)  # The texts in one image.
# Placeholder transcriptions, which mark a region as unreadable or not yet labelled.
_UNREADABLE = ("###", "*", "TEMPORARY", "待识别", "")


def holds_regions(text: str) -> bool:
    """Returns whether a file's text starts like a list of images with their text regions."""
    return bool(_REGIONS.match(text.lstrip()))


def paddle_lines(path: Path, text: str) -> Lines | None:
    """Returns a header and a row for each image or region, or None for any other kind of table."""
    has_regions = holds_regions(text)
    if not (has_regions or _IMAGES.search(text)):
        return None
    lines: Lines = [(0, ["file", "text", *Box._fields])]
    for number, line in enumerate(re.split("\r\n?|\n", text), start=1):
        first, _, rest = (part.strip() for part in line.partition("\t"))
        try:
            if first and has_regions:
                rows = _region_rows(_resolve_image_path(path, first), rest)
            else:
                files = json.loads(first) if _IMAGES.match(line) else [first]
                # Adding "" raises a TypeError for anything but a string.
                rows = [[file + "", rest] for file in files]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(
                f"{path}, line {number} is not PaddleOCR's JSON; repair it."
            ) from error
        lines += [(number, row) for row in rows]
    return lines


def _resolve_image_path(table: Path, file: str) -> str:
    """Returns an image's base name if only that is found beside the table, or else its path.

    PPOCRLabel starts each path with the name that the folder had when it was labelled.
    """
    name = re.split(r"[/\\]", file)[-1]
    return name if (table.parent / name).is_file() and not (table.parent / file).exists() else file


def _region_rows(file: str, regions_json: str) -> list[list[str]]:
    """Returns the file, text and bounding box of each readable region in an image."""
    rows = []
    for region in json.loads(regions_json):
        if region["transcription"] not in _UNREADABLE and not region.get("difficult"):
            xs, ys = zip(*region["points"], strict=True)
            box = min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
            rows.append(
                [file, region["transcription"].strip(), *(f"{number:.1f}" for number in box)]
            )
    return rows
