"""Estimates a point for each character, and a box for the text, from a reader's attention maps.

The method was not fitted to any true boxes. Its constants are rough facts about printed digits and
house photos. It runs in NumPy, and in JAX when a model is exported.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PyTree

from cond_attention.data.pixels.crops import Box, Size

Points = Float[Any, "length 2"]  # (x, y) at each step. Steps past the text's end are meaningless.

ASPECT = 2.0  # A digit's height divided by the distance from one digit to the next.
# A single digit has no such distance, so it is assumed to fill this fraction of the image's height.
LONE_HEIGHT = 0.55


def array_module(*values: PyTree) -> Any:
    """Returns `jax.numpy` if any of the values holds a JAX array, and otherwise `numpy`."""
    return jnp if any(isinstance(x, jax.Array) for x in jax.tree.leaves(values)) else np


def select(condition: Any, chosen: PyTree, otherwise: PyTree) -> PyTree:
    """Returns one of two pytrees according to a condition, which may be a traced JAX value."""
    if array_module(condition) is np:
        return chosen if condition else otherwise
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def points(attention: Mapping[str, Float[Any, "length h w"]], count: Any, area: Box) -> Points:
    """Returns a point for each step, given maps that cover the image area `area`.

    Each point is the centroid of the deepest layer's map, since shallower layers often attend to an
    edge. A step tends to attend above or below its character, so all points get the mean height of
    the text's `count` steps. For a single character, that mean includes the step after it.
    """
    xp = array_module(attention)
    # The deepest layer has the smallest maps. Squaring them suppresses the background.
    maps = min(attention.values(), key=np.size).astype(float) ** 2
    maps /= maps.sum(axis=(1, 2), keepdims=True)
    x, y = (
        marginal @ (np.arange(marginal.shape[1]) + 0.5) / marginal.shape[1]
        for marginal in (maps.sum(1), maps.sum(2))
    )
    mean_y = y.mean(where=xp.arange(len(y)) < xp.maximum(count, 2))
    return xp.stack(
        [area.left + x * area.width, area.top + xp.full_like(y, mean_y) * area.height], 1
    )


def box_around(points: Points, count: Any, lone_height: float) -> Box:
    """Returns the box around `count` characters that are centred on the first `count` points.

    It estimates the characters' size from their spacing. A single character gets `lone_height`.
    """
    xp = array_module(points)
    text_points = xp.where(xp.arange(len(points))[:, None] < count, points, points[0])
    left, top = text_points.min(axis=0)
    x_range, y_range = xp.ptp(text_points, axis=0)
    # Two steps may attend to the same position, so the estimated height is clipped.
    height_from_spacing = xp.clip(
        ASPECT * x_range / xp.maximum(count - 1, 1), lone_height / 2, lone_height * 1.5
    )
    height = select(count > 1, height_from_spacing, lone_height)
    return grow(Box(left, top, x_range, y_range), height / ASPECT / 2, height / 2)


def grow(box: Box, x: float, y: float) -> Box:
    """Extends a box by `x` on its left and right, and by `y` on its top and bottom."""
    return Box(box.left - x, box.top - y, box.width + 2 * x, box.height + 2 * y)


def clip_to_image(box: Box, size: Size) -> Box:
    """Returns the part of the box that is inside the image, at least one pixel wide and high."""
    xp = array_module(box, size)
    corner, extent, limit = (xp.asarray(x, float) for x in (box[:2], box[2:], size))
    start = xp.clip(corner, 0, limit - 1).round(1)
    return Box(*start, *(xp.clip(corner + extent, start + 1, limit) - start).round(1))
