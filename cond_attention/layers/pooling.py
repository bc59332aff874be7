"""Max pooling with a cheaper gradient than `nn.max_pool`'s."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cond_attention.layers.shapes import FeatureMap

Windows = Float[Array, "batch rows down columns across channels"]
Places = Int[Array, "batch rows columns channels"]
Window = tuple[int, int]  # Down and across.


def max_pool(x: FeatureMap, size: int, rows_only: bool = False) -> FeatureMap:
    """SAME gives the paper's 27, 14, 7, 4, 2."""
    if size == 1:
        return x
    down, across = window = size, 1 if rows_only else size
    padding = jax.lax.padtype_to_pads(x.shape[1:3], window, window, "SAME")
    x = jnp.pad(x, [(0, 0), *padding, (0, 0)], constant_values=-jnp.inf)
    batch, height, width, _ = x.shape
    return _largest(x.reshape(batch, height // down, down, width // across, across, -1), window)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _largest(windows: Windows, window: Window) -> FeatureMap:
    return _largest_and_place(windows, window)[0]


def _largest_and_place(windows: Windows, window: Window) -> tuple[FeatureMap, Places]:
    """jnp.max's gradient finds the maximum by equality, which a recomputed value can miss."""
    best, (down, across) = windows[:, :, 0, :, 0], window
    place = jnp.zeros(best.shape, np.min_scalar_type(down * across))
    for index in range(1, down * across):
        value = windows[:, :, index // across, :, index % across]
        best, place = jnp.where(value > best, value, best), jnp.where(value > best, index, place)
    return best, place


def _to_places(window: Window, place: Places, gradient: FeatureMap) -> tuple[Windows]:
    """One pass, which XLA joins to the next. Automatic differentiation would concatenate."""
    down, across = window
    places = jnp.arange(down * across, dtype=place.dtype).reshape(down, 1, across, 1)
    return (jnp.where(place[:, :, None, :, None] == places, gradient[:, :, None, :, None], 0),)


_largest.defvjp(_largest_and_place, _to_places)
