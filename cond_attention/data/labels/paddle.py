"""Reads the two kinds of list with JSON in them that PaddleOCR and its tool PPOCRLabel write."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from cond_attention.data.labels.delimited import Lines
from cond_attention.data.pixels.crops import Box
from cond_attention.errors import InputError

_IMAGES = re.compile(r'^ *\[ *".*" *\] *\t', re.MULTILINE)  # Several images of one text.
_REGIONS = re.compile(r'[^\t\n]+\t\[(\{"|\]\s*$)', re.MULTILINE)  # The texts in one image.
# A line's number and image, and each region's text and corners. A difficult region has no text.
ImageRegions = tuple[int, str, list[tuple[str, list[tuple[float, float]]]]]


def holds_regions(text: str) -> bool:
    """Returns whether a file's text starts like a list of images with their text regions."""
    return bool(_REGIONS.match(text.lstrip()))


def paddle_lines(path: Path, text: str) -> Lines | None:
    """Returns a header and a row for each image, if some line lists several images of one text."""
    if not _IMAGES.search(text):
        return None
    lines: Lines = [(0, ["file", "text"])]
    for number, first, rest in _split_lines(text):
        with _as_json_error(path, number):
            files = json.loads(first) if _IMAGES.match(f"{first}\t") else [first]
            # Adding "" raises a TypeError for anything but a string.
            lines += [(number, [file + "", rest]) for file in files]
    return lines


def paddle_regions(path: Path, text: str) -> Iterator[ImageRegions]:
    """Yields the regions of each image in a file for which `holds_regions` is true."""
    for number, file, regions_json in _split_lines(text):
        with _as_json_error(path, number):
            regions = [
                (
                    "" if region.get("difficult") else region["transcription"] + "",
                    _four_corners(region["points"]),
                )
                for region in json.loads(regions_json)
            ]
        yield number, _resolve_image_path(path, file), regions


def _split_lines(text: str) -> Iterator[tuple[int, str, str]]:
    """Yields the number of each line that is not blank, and what is before and after its tab."""
    for number, line in enumerate(re.split("\r\n?|\n", text), start=1):
        first, _, rest = (part.strip() for part in line.partition("\t"))
        if first or rest:
            yield number, first, rest


@contextlib.contextmanager
def _as_json_error(path: Path, number: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}, line {number} is not PaddleOCR's JSON; repair it.") from error


def _four_corners(points: list[list[float]]) -> list[tuple[float, float]]:
    """Returns the points of a quadrilateral, or the corners of the box around any other polygon."""
    corners = [(float(x), float(y)) for x, y in points]
    return corners if len(corners) == 4 else Box.around(corners).corners


def _resolve_image_path(table: Path, file: str) -> str:
    """Returns an image's base name if only that is found beside the table, or else its path.

    PPOCRLabel starts each path with the name that the folder had when it was labelled.
    """
    name = re.split(r"[/\\]", file)[-1]
    return name if (table.parent / name).is_file() and not (table.parent / file).exists() else file
