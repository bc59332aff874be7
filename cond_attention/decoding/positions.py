"""Decoding for a reader, whose positions are independent given the image."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from cond_attention.layers.endings import up_to_end


def most_probable(
    logits: Float[Array, "batch length classes"], stops: bool = False, empty: bool = False
) -> tuple[Int[Array, "batch length"], Float[Array, "batch length"]]:
    """The most probable well-formed sequence, and the log-probability of each of its positions.

    A sequence is characters, one or more unless it may be `empty`, followed by blanks, the last
    class. An arg-max at each position could put a blank between two characters, which is no
    sequence at all. For a model that `stops`, the positions after the first blank do not count.
    """
    log_p = jax.nn.log_softmax(logits.astype(jnp.float32))
    _, length, classes = logits.shape
    characters, blank = log_p[..., :-1], log_p[..., -1]
    totals = jnp.pad(jnp.cumsum(characters.max(axis=-1), axis=1), [(0, 0), (1, 0)])
    totals += end_scores(blank, stops, empty)
    filled = jnp.arange(length) < totals.argmax(axis=1, keepdims=True)
    ids = jnp.where(filled, characters.argmax(axis=-1), classes - 1)
    chosen = jnp.where(filled, characters.max(axis=-1), blank)
    return ids, jnp.where(up_to_end(ids, classes - 1), chosen, 0) if stops else chosen


def end_scores(
    blank: Float[Any, "*batch length"], stops: bool, empty: bool
) -> Float[Any, "*batch length+1"]:
    """For a text of each length from 0, what the blanks after it add. In NumPy or in JAX."""
    xp = blank.__array_namespace__()
    ends = blank if stops else blank[..., ::-1].cumsum(axis=-1)[..., ::-1]
    ends = xp.concat([ends, xp.zeros_like(ends[..., :1])], axis=-1)
    return ends if empty else xp.where(xp.arange(ends.shape[-1]) > 0, ends, -np.inf)


def best_temperature(
    logits: Float[np.ndarray, "images length classes"],
    right: Bool[np.ndarray, " images"],
    stops: bool,
    empty: bool = False,
) -> float:
    """The divisor of the logits with which the confidence best predicts that a text is right.

    The targets are Platt's (1999), so that a few images, all right, do not ask for certainty.
    """
    wanted = np.where(right, 1 - 1 / (right.sum() + 2), 1 / ((~right).sum() + 2))

    def log_loss(temperature: Array) -> Array:
        log_p = most_probable(logits / temperature, stops, empty)[1].sum(axis=1).clip(max=-1e-6)
        return -(wanted * log_p + (1 - wanted) * jnp.log(-jnp.expm1(log_p))).mean()

    choices = np.geomspace(0.25, 4, 81).round(3)
    return float(choices[np.argmin(jax.lax.map(log_loss, jnp.asarray(choices)))])
