"""From a reader's attention maps to a point for each character and a box for the text.

No true box went into this. Its constants are rough facts about printed digits and house photos.
It runs in NumPy, and in JAX when a model is exported.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PyTree

from cond_attention.data.pixels.crops import Box, Size

Points = Float[Any, "length 2"]  # (x, y) at each step. Only the text's own steps mean anything.

ASPECT = 2.0  # A digit's height over the distance from one digit to the next.
LONE_HEIGHT = 0.55  # A lone digit has no such distance, and is taken to fill this of the height.


def array_module(*values: PyTree) -> Any:
    return jnp if any(isinstance(x, jax.Array) for x in jax.tree.leaves(values)) else np


def select(condition: Any, chosen: PyTree, otherwise: PyTree) -> PyTree:
    if array_module(condition) is np:
        return chosen if condition else otherwise
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def points(attention: Mapping[str, Float[Any, "length h w"]], count: Any, seen: Box) -> Points:
    """The middle of each map of the deepest layer; the shallower ones often mark an edge.

    A step has a habit of looking above or below its character, so all get their mean height. A
    lone character shares that with the step after it.
    """
    xp = array_module(attention)
    maps = min(attention.values(), key=np.size).astype(float) ** 2  # Quiets the background.
    maps /= maps.sum(axis=(1, 2), keepdims=True)
    x, y = (m @ (np.arange(m.shape[1]) + 0.5) / m.shape[1] for m in (maps.sum(1), maps.sum(2)))
    line = y.mean(where=xp.arange(len(y)) < xp.maximum(count, 2))
    return xp.stack([seen.left + x * seen.width, seen.top + xp.full_like(y, line) * seen.height], 1)


def box_around(points: Points, count: Any, lone_height: float) -> Box:
    """The box of characters with these middles. It takes their size from their spacing."""
    xp = array_module(points)
    own = xp.where(xp.arange(len(points))[:, None] < count, points, points[0])
    (left, top), (across, down) = own.min(axis=0), xp.ptp(own, axis=0)
    # Two maps may fall on one place, so the spacing has limits.
    spaced = xp.clip(ASPECT * across / xp.maximum(count - 1, 1), lone_height / 2, lone_height * 1.5)
    height = select(count > 1, spaced, lone_height)
    return grow(Box(left, top, across, down), height / ASPECT / 2, height / 2)


def grow(box: Box, x: float, y: float) -> Box:
    return Box(box.left - x, box.top - y, box.width + 2 * x, box.height + 2 * y)


def clip_to_image(box: Box, size: Size) -> Box:
    """The part of the box that is in the image, and at least a pixel."""
    xp = array_module(box, size)
    corner, extent, limit = (xp.asarray(x, float) for x in (box[:2], box[2:], size))
    start = xp.clip(corner, 0, limit - 1).round(1)
    return Box(*start, *(xp.clip(corner + extent, start + 1, limit) - start).round(1))
