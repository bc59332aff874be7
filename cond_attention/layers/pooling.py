"""Max pooling with a cheaper gradient than `nn.max_pool`'s."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cond_attention.layers.shapes import Map

Windows = Float[Array, "batch rows size columns size channels"]
Places = Int[Array, "batch rows columns channels"]


def max_pool(x: Map, size: int) -> Map:
    """SAME gives the paper's 27, 14, 7, 4, 2."""
    if size == 1:
        return x
    padding = jax.lax.padtype_to_pads(x.shape[1:3], (size, size), (size, size), "SAME")
    x = jnp.pad(x, [(0, 0), *padding, (0, 0)], constant_values=-jnp.inf)
    batch, height, width, channels = x.shape
    return _largest(x.reshape(batch, height // size, size, width // size, size, channels), size)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _largest(windows: Windows, size: int) -> Map:
    return _largest_and_place(windows, size)[0]


def _largest_and_place(windows: Windows, size: int) -> tuple[Map, Places]:
    """jnp.max's gradient finds the maximum by equality, which a recomputed value can miss."""
    best = windows[:, :, 0, :, 0]
    place = jnp.zeros(best.shape, np.min_scalar_type(size**2))
    for index in range(1, size**2):
        value = windows[:, :, index // size, :, index % size]
        best, place = jnp.where(value > best, value, best), jnp.where(value > best, index, place)
    return best, place


def _to_places(size: int, place: Places, gradient: Map) -> tuple[Windows]:
    """One pass, which XLA joins to the next. Automatic differentiation would concatenate."""
    places = jnp.arange(size**2, dtype=place.dtype).reshape(size, 1, size, 1)
    return (jnp.where(place[:, :, None, :, None] == places, gradient[:, :, None, :, None], 0),)


_largest.defvjp(_largest_and_place, _to_places)
