"""What decoding assumes of a model that writes one word after another."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

EOS = 0  # Ends a caption, and is also read as the word before the first.
UNK = 1

Words = Int[Array, "batch captions time"]
Mask = Bool[Array, "batch captions time"]
# (state, the last words) -> state, logits, aux. Every array starts with (batch, beams).
Step = Callable[[PyTree, Int[Array, "batch n"]], tuple[PyTree, Float[Array, "batch n k"], PyTree]]


def for_each_caption(state: PyTree, count: int) -> PyTree:
    return jax.tree.map(lambda x: jnp.repeat(x[:, None], count, axis=1), state)
