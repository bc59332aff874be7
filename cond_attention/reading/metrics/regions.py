"""Scores for images with several texts: how many words are read, and how many regions are found."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cond_attention.data.records import TextRegion
from cond_attention.reading.metrics.texts import alnum

Corners = Sequence[Sequence[float]]
FoundRegion = tuple[str, Corners]
_MIN_IOU = 0.5


def word_f1(texts: Sequence[str], labels: Sequence[str]) -> float:
    """Returns the F1 score of the words, matched within each image in any order.

    A word is what lies between spaces, without its case and its punctuation.
    """
    found, true = (
        [Counter(filter(None, map(alnum, x.split()))) for x in side] for side in (texts, labels)
    )
    matched = sum((a & b).total() for a, b in zip(found, true, strict=True))
    return _f1(matched, sum(words.total() for words in found + true))


def detection_f1(
    found: Sequence[Sequence[FoundRegion]], true: Sequence[Sequence[TextRegion]]
) -> float:
    """Returns the F1 score of the regions, matched one to one where their IoU is over a half.

    This is the protocol of ICDAR 2015 (Karatzas et al. 2015), given `outside_unreadable` regions.
    """
    matched = total = 0
    for in_image, true_in_image in zip(found, true, strict=True):
        unmatched = [corners for _, corners in in_image]
        readable = [region.corners for region in true_in_image if region.text]
        total += len(unmatched) + len(readable)
        for corners in readable:
            if partner := next((x for x in unmatched if _iou(x, corners) > _MIN_IOU), None):
                unmatched.remove(partner)
                matched += 1
    return _f1(matched, total)


def outside_unreadable(
    found: Sequence[FoundRegion], true: Sequence[TextRegion]
) -> list[FoundRegion]:
    """Drops each found region that is mostly inside one that the labels mark as unreadable."""
    unreadable = [region.corners for region in true if not region.text]
    return [
        x for x in found if all(shared_area(other, x[1]) <= area(x[1]) / 2 for other in unreadable)
    ]


def _f1(matched: int, total: int) -> float:
    return 2 * matched / total if total else 1.0


def _iou(convex: Corners, other: Corners) -> float:
    shared = shared_area(other, convex)
    return shared and shared / (area(convex) + area(other) - shared)


def area(corners: Corners) -> float:
    return abs(_signed_area([complex(*point) for point in corners]))


def _signed_area(points: list[complex]) -> float:
    return sum((points[i - 1].conjugate() * points[i]).imag for i in range(len(points))) / 2


def shared_area(polygon: Corners, convex: Corners) -> float:
    """Returns the area of an intersection, by clipping the polygon at each side of `convex`."""
    points, window = ([complex(*point) for point in x] for x in (polygon, convex))
    orientation = np.sign(_signed_area(window))
    for start, end in zip(window, window[1:] + window[:1], strict=True):
        depths = [orientation * ((end - start).conjugate() * (x - start)).imag for x in points]
        clipped = []
        for i, (point, depth) in enumerate(zip(points, depths, strict=True)):
            if depth * depths[i - 1] < 0:
                clipped.append(point + (points[i - 1] - point) * depth / (depth - depths[i - 1]))
            if depth >= 0:
                clipped.append(point)
        points = clipped
    return abs(_signed_area(points) * orientation)
