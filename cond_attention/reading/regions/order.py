"""Puts the regions of a page in reading order."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cond_attention.reading.regions.maps import Rectangle


class _Box(NamedTuple):
    """A region's extent, on a page that has been turned upright."""

    number: int
    left: float
    right: float
    top: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top


def main_direction(regions: Sequence[Rectangle]) -> complex:
    """Returns the direction in which most of the text runs."""

    def summed(regions: Sequence[Rectangle]) -> complex:
        return sum(region.direction * (region.length / region.height) ** 2 for region in regions)

    total = summed(regions)
    aligned = [x for x in regions if (x.direction * total.conjugate()).real > 0.9 * abs(total)]
    total = summed(aligned) or total
    return total / abs(total) if total else 1 + 0j


def reading_order(regions: Sequence[Rectangle]) -> list[list[int]]:
    """Returns the regions' indices line by line. Columns of prose are read one after the other."""
    direction = main_direction(regions)
    boxes = []
    for number, region in enumerate(regions):
        x, y = (region.corners.view(complex) / direction).view(float).T
        # A slightly slanted line is taken to be as high as its text, not as its bounding box.
        is_level = abs((region.direction / direction).imag) < 0.3
        half_height = (region.height if is_level else np.ptp(y)) / 2
        boxes.append(_Box(number, x.min(), x.max(), y.mean() - half_height, y.mean() + half_height))
    return [[box.number for box in line] for block in _blocks(boxes) for line in _lines(block)]


def _blocks(boxes: list[_Box]) -> list[list[_Box]]:
    """Cuts a page at the gutters between columns of prose, and at wide gaps between its lines."""
    blocks = []
    pending = [boxes]
    while pending:
        block = pending.pop()
        parts = _columns(block) or _upper_and_lower(block) if len(block) >= 6 else None
        if parts:
            pending += reversed(parts)
        else:
            blocks.append(block)
    return blocks


def _columns(boxes: list[_Box]) -> tuple[list[_Box], list[_Box]] | None:
    boxes = sorted(boxes, key=lambda box: box.left)
    reach = np.maximum.accumulate([box.right for box in boxes])
    for cut in range(1, len(boxes)):
        if boxes[cut].left > reach[cut - 1] and _is_prose(boxes[:cut]) and _is_prose(boxes[cut:]):
            return boxes[:cut], boxes[cut:]
    return None


def _is_prose(boxes: list[_Box]) -> bool:
    """Returns whether these are several long lines of like length, and so no column of a table."""
    widths = [box.right - box.left for box in boxes]
    height = statistics.median(box.height for box in boxes)
    return len(boxes) >= 3 and statistics.median(widths) > max(
        10 * height, 0.75 * np.quantile(widths, 0.8)
    )


def _upper_and_lower(boxes: list[_Box]) -> tuple[list[_Box], list[_Box]] | None:
    boxes = sorted(boxes, key=lambda box: box.top)
    gaps = [box.top for box in boxes[1:]] - np.maximum.accumulate(
        [box.bottom for box in boxes[:-1]]
    )
    cut = int(gaps.argmax()) + 1
    is_wide = gaps.max() > 0.8 * statistics.median(box.height for box in boxes)
    return (boxes[:cut], boxes[cut:]) if is_wide else None


def _lines(boxes: list[_Box]) -> list[list[_Box]]:
    """Groups boxes into lines from the left, each joining the line whose end is nearest level."""

    def overlap(a: _Box, b: _Box) -> float:
        if b.left < a.right - max(a.height, b.height):
            return 0.0
        return (min(a.bottom, b.bottom) - max(a.top, b.top)) / (a.height * b.height) ** 0.5

    lines: list[list[_Box]] = []
    for box in sorted(boxes, key=lambda box: box.left):
        overlaps = [overlap(line[-1], box) for line in lines]
        if max(overlaps, default=0) > 0.45:
            lines[int(np.argmax(overlaps))].append(box)
        else:
            lines.append([box])
    return sorted(lines, key=lambda line: statistics.mean(box.top + box.bottom for box in line))
