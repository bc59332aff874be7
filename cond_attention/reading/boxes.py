"""From a reader's attention maps to a point for each character and a box for the text.

No true box went into this. Its constants are rough facts about printed digits and house photos.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from cond_attention.data.crops import Box, Size

Points = Float[np.ndarray, "characters 2"]  # (x, y)

ASPECT = 2.0  # A digit's height over the distance from one digit to the next.
LONE_HEIGHT = 0.55  # A lone digit has no such distance, and is taken to fill this of the height.


def points(attention: Mapping[str, Float[Any, "length h w"]], count: int, seen: Box) -> Points:
    """The middle of each map of the deepest layer; the shallower ones often mark an edge.

    A step has a habit of looking above or below its character, so all get their mean height. A
    lone character shares that with the step after it.
    """
    maps = min(attention.values(), key=np.size).astype(float) ** 2  # Quiets the background.
    maps /= maps.sum(axis=(1, 2), keepdims=True)
    x, y = (m @ (np.arange(m.shape[1]) + 0.5) / m.shape[1] for m in (maps.sum(1), maps.sum(2)))
    line = np.full(count, seen.top + y[: max(count, 2)].mean() * seen.height)
    return np.column_stack([seen.left + x[:count] * seen.width, line])


def around(points: Points, lone_height: float) -> Box:
    """The box of characters with these middles. It takes their size from their spacing."""
    spread, height = np.ptp(points, axis=0), lone_height
    if len(points) > 1:  # Two maps may fall on one place, so the spacing has limits.
        height = np.clip(ASPECT * spread[0] / (len(points) - 1), height / 2, height * 1.5)
    size = np.array([height / ASPECT, height])
    return Box(*(points.min(axis=0) - size / 2).tolist(), *(spread + size).tolist())


def grown(box: Box, x: float, y: float) -> Box:
    return Box(box.left - x, box.top - y, box.width + 2 * x, box.height + 2 * y)


def inside(box: Box, size: Size) -> tuple[float, float, float, float]:
    """The part of the box that is in the image, and at least a pixel."""
    start = np.clip(box[:2], 0, np.subtract(size, 1)).round(1)
    end = np.clip(np.add(box[:2], box[2:]), start + 1, size)
    return *start.tolist(), *(end - start).round(1).tolist()


def listed(points: Points, size: Size) -> list[tuple[float, float]]:
    return [(x, y) for x, y in points.clip(0, size).round(1).tolist()]
