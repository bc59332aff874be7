"""Decoding for a reader, whose positions are independent given the image."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def most_probable(
    logits: Float[Array, "batch length classes"],
) -> tuple[Int[Array, "batch length"], Float[Array, "batch length"]]:
    """The most probable well-formed sequence, and the log-probability of each of its positions.

    A sequence is one or more characters followed by blanks, the last class. An arg-max at each
    position could put a blank between two characters, which is no sequence at all.
    """
    log_p = jax.nn.log_softmax(logits.astype(jnp.float32))
    _, length, classes = logits.shape
    characters, blank = log_p[..., :-1], log_p[..., -1]
    gain = jnp.cumsum(characters.max(axis=-1) - blank, axis=1)  # Over all blanks, by last position.
    filled = jnp.arange(length) <= gain.argmax(axis=1, keepdims=True)
    ids = jnp.where(filled, characters.argmax(axis=-1), classes - 1)
    return ids, jnp.where(filled, characters.max(axis=-1), blank)
