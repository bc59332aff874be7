"""The interface between decoding and a model that generates one word at a time."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

EOS = 0  # The end-of-sequence token, which is also the input to the first step.
UNK = 1  # The token for a word that is not in the vocabulary.

Words = Int[Array, "batch captions time"]
Mask = Bool[Array, "batch captions time"]
# One decoding step maps (state, previous words) to (new state, logits, auxiliary outputs). The
# leading axes of every array are (batch, beams).
Step = Callable[[PyTree, Int[Array, "batch n"]], tuple[PyTree, Float[Array, "batch n k"], PyTree]]


def for_each_caption(state: PyTree, count: int) -> PyTree:
    """Repeats each image's state `count` times, along a new axis after the batch axis."""
    return jax.tree.map(lambda x: jnp.repeat(x[:, None], count, axis=1), state)
