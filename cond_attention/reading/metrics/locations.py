"""How well boxes and points match the true ones, beside a guess that ignores the image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from cond_attention.data.pixels.crops import Box

Point = Sequence[float]


def iou(a: Sequence[Any] | np.ndarray, b: Sequence[Box]) -> Float[np.ndarray, " boxes"]:
    both = np.array([a, b], float)
    corners, sizes = both[..., :2], both[..., 2:]
    shared = ((corners + sizes).min(axis=0) - corners.max(axis=0)).clip(0).prod(axis=-1)
    return shared / (sizes.prod(axis=-1).sum(axis=0) - shared).clip(1e-9)


def box_scores(
    boxes: Sequence[Box], true: Sequence[Box], sizes: Sequence[Sequence[int]]
) -> dict[str, float]:
    """The guess is a centred box. It is given the true boxes' median share of their images."""
    shape = np.median(np.array(true)[:, 2:] / sizes, axis=0) * sizes
    centred = np.hstack([(sizes - shape) / 2, shape])
    return {
        "box_iou": float(iou(boxes, true).mean()),
        "centre_box_iou": float(iou(centred, true).mean()),
    }


def point_scores(
    points: Sequence[Sequence[Point]], true: Sequence[Sequence[Box]], sizes: Sequence[Sequence[int]]
) -> dict[str, float]:
    """The share of real digits whose own point is in their box. A digit with no point is a miss."""

    def hit_rate(points: Sequence[Sequence[Point]]) -> float:
        pairs = (
            pair for image in zip(points, true, strict=True) for pair in zip(*image, strict=False)
        )
        hits = sum(
            left <= x <= left + width and top <= y <= top + height
            for (x, y), (left, top, width, height) in pairs
        )
        return hits / sum(map(len, true))

    centres = [[(w / 2, h / 2)] * len(digits) for (w, h), digits in zip(sizes, true, strict=True)]
    return {"digit_hit_rate": hit_rate(points), "centre_digit_hit_rate": hit_rate(centres)}
