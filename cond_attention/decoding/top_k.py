"""Finds the few largest values of long rows, several times as fast as XLA does on a CPU."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from cond_attention.layers.materialise import materialised

_BLOCK = 128


def top_k(
    values: Float[Array, "batch n"], k: int
) -> tuple[Float[Array, "batch k"], Int[Array, "batch k"]]:
    """Returns what `jax.lax.top_k` does, by searching the `k` blocks with the largest maxima."""
    batch, count = values.shape
    if count < 4 * k * _BLOCK:
        return jax.lax.top_k(values, k)
    padded = jnp.pad(materialised(values), [(0, 0), (0, -count % _BLOCK)], constant_values=-jnp.inf)
    blocks = materialised(padded).reshape(batch, -1, _BLOCK)
    chosen = jnp.sort(jax.lax.top_k(blocks.max(axis=-1), k)[1])  # A tie goes to the lower index.
    rows = jnp.arange(batch)[:, None]
    largest, indices = jax.lax.top_k(blocks[rows, chosen].reshape(batch, -1), k)
    return largest, chosen[rows, indices // _BLOCK] * _BLOCK + indices % _BLOCK
