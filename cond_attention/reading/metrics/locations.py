"""Scores for predicted boxes and points, each beside a baseline that ignores the image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from cond_attention.data.pixels.crops import Box

Point = Sequence[float]


def iou(a: Sequence[Any] | np.ndarray, b: Sequence[Box]) -> Float[np.ndarray, " boxes"]:
    """Returns the intersection over union of each pair of (left, top, width, height) boxes."""
    both = np.array([a, b], float)
    corners, sizes = both[..., :2], both[..., 2:]
    intersection = ((corners + sizes).min(axis=0) - corners.max(axis=0)).clip(0).prod(axis=-1)
    return intersection / (sizes.prod(axis=-1).sum(axis=0) - intersection).clip(1e-9)


def box_scores(
    boxes: Sequence[Box], true_boxes: Sequence[Box], sizes: Sequence[Sequence[int]]
) -> dict[str, float]:
    """Returns the mean IoU of the predicted boxes, and that of a baseline.

    The baseline is a centred box with the true boxes' median size relative to their images.
    """
    box_sizes = np.median(np.array(true_boxes)[:, 2:] / sizes, axis=0) * sizes
    centred = np.hstack([(sizes - box_sizes) / 2, box_sizes])
    return {
        "box_iou": float(iou(boxes, true_boxes).mean()),
        "centre_box_iou": float(iou(centred, true_boxes).mean()),
    }


def point_scores(
    points: Sequence[Sequence[Point]],
    true_boxes: Sequence[Sequence[Box]],
    sizes: Sequence[Sequence[int]],
) -> dict[str, float]:
    """Returns the fraction of true digits whose predicted point lies inside their box.

    A digit with no point is a miss. The baseline puts every point at the centre of the image.
    """

    def hit_rate(points: Sequence[Sequence[Point]]) -> float:
        pairs = (
            pair
            for image in zip(points, true_boxes, strict=True)
            for pair in zip(*image, strict=False)
        )
        hits = sum(
            left <= x <= left + width and top <= y <= top + height
            for (x, y), (left, top, width, height) in pairs
        )
        return hits / sum(map(len, true_boxes))

    centres = [
        [(w / 2, h / 2)] * len(digits) for (w, h), digits in zip(sizes, true_boxes, strict=True)
    ]
    return {"digit_hit_rate": hit_rate(points), "centre_digit_hit_rate": hit_rate(centres)}
