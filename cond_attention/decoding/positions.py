"""Decoding for a reader, whose positions are independent given the image."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from cond_attention.layers.endings import up_to_end


def most_probable(
    logits: Float[Array, "batch length classes"], stops: bool = False
) -> tuple[Int[Array, "batch length"], Float[Array, "batch length"]]:
    """The most probable well-formed sequence, and the log-probability of each of its positions.

    A sequence is one or more characters followed by blanks, the last class. An arg-max at each
    position could put a blank between two characters, which is no sequence at all. For a model
    that `stops`, the positions after the first blank do not count.
    """
    log_p = jax.nn.log_softmax(logits.astype(jnp.float32))
    _, length, classes = logits.shape
    characters, blank = log_p[..., :-1], log_p[..., -1]
    # By the last character's position: what the blanks after it add.
    ends = jnp.pad(blank[:, 1:], [(0, 0), (0, 1)])
    ends = ends if stops else jax.lax.cumsum(ends, axis=1, reverse=True)
    totals = jnp.cumsum(characters.max(axis=-1), axis=1) + ends
    filled = jnp.arange(length) <= totals.argmax(axis=1, keepdims=True)
    ids = jnp.where(filled, characters.argmax(axis=-1), classes - 1)
    chosen = jnp.where(filled, characters.max(axis=-1), blank)
    return ids, jnp.where(up_to_end(ids, classes - 1), chosen, 0) if stops else chosen


def best_temperature(
    logits: Float[np.ndarray, "images length classes"],
    right: Bool[np.ndarray, " images"],
    stops: bool,
) -> float:
    """The divisor of the logits with which the confidence best predicts that a text is right."""

    def log_loss(temperature: Array) -> Array:
        log_p = most_probable(logits / temperature, stops)[1].sum(axis=1).clip(max=-1e-6)
        return -jnp.where(right, log_p, jnp.log(-jnp.expm1(log_p))).mean()

    choices = np.geomspace(0.25, 4, 81).round(3)
    return float(choices[np.argmin(jax.lax.map(log_loss, jnp.asarray(choices)))])
