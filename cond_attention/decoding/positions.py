"""Decoding for a reader, whose output positions are independent given the image."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from cond_attention.layers.endings import up_to_end


def most_probable(
    logits: Float[Array, "batch length classes"], stops: bool = False, empty: bool = False
) -> tuple[Int[Array, "batch length"], Float[Array, "batch length"]]:
    """Returns the most probable well-formed sequence, and the log-probability at each position.

    A well-formed sequence consists of characters followed by blanks, where the blank is the last
    class. It has at least one character unless `empty` is true. An arg-max at each position would
    not do, because it could put a blank between two characters. If `stops` is true, the model stops
    at its first blank, and the positions after that do not count.
    """
    log_p = jax.nn.log_softmax(logits.astype(jnp.float32))
    _, length, classes = logits.shape
    characters = log_p[..., :-1]
    blank = log_p[..., -1]
    length_scores = jnp.pad(jnp.cumsum(characters.max(axis=-1), axis=1), [(0, 0), (1, 0)])
    length_scores += end_scores(blank, stops, empty)
    in_text = jnp.arange(length) < length_scores.argmax(axis=1, keepdims=True)
    ids = jnp.where(in_text, characters.argmax(axis=-1), classes - 1)
    chosen_log_p = jnp.where(in_text, characters.max(axis=-1), blank)
    if stops:
        chosen_log_p = jnp.where(up_to_end(ids, classes - 1), chosen_log_p, 0)
    return ids, chosen_log_p


def until_probable_end(
    logits: Float[Array, "batch length classes"], empty: bool
) -> tuple[Int[Array, "batch length"], Float[Array, "batch length"]]:
    """Returns the best character at each position until the blank is more probable than not.

    This suits a long line better than `most_probable`. Each doubtful character makes the whole line
    less probable, until the most probable sequence is one that ends after its first word.
    """
    log_p = jax.nn.log_softmax(logits.astype(jnp.float32))
    _, length, classes = logits.shape
    ends = (log_p[..., -1] > np.log(0.5)) & (empty | (np.arange(length) > 0))
    ids = jnp.where(ends.cumsum(axis=1) > 0, classes - 1, log_p[..., :-1].argmax(axis=-1))
    chosen_log_p = jnp.where(ids == classes - 1, log_p[..., -1], log_p[..., :-1].max(axis=-1))
    return ids, jnp.where(up_to_end(ids, classes - 1), chosen_log_p, 0)


def end_scores(
    blank: Float[Any, "*batch length"], stops: bool, empty: bool
) -> Float[Any, "*batch length+1"]:
    """Returns, for each text length from 0, the log-probability of the blanks after the text.

    `blank` is a NumPy or JAX array of the blank's log-probability at each position. If `stops` is
    true, only the first blank counts. Length 0 scores minus infinity unless `empty` is true.
    """
    xp = blank.__array_namespace__()
    ends = blank if stops else blank[..., ::-1].cumsum(axis=-1)[..., ::-1]
    ends = xp.concat([ends, xp.zeros_like(ends[..., :1])], axis=-1)
    return ends if empty else xp.where(xp.arange(ends.shape[-1]) > 0, ends, -np.inf)


def best_temperature(
    logits: Float[np.ndarray, "images length classes"],
    correct: Bool[np.ndarray, " images"],
    stops: bool,
    empty: bool = False,
) -> float:
    """Returns the softmax temperature at which confidence best predicts that a text is correct.

    The log loss uses Platt's (1999) smoothed targets, so that a small set of images that are all
    read correctly does not push the confidence to 1.
    """
    targets = np.where(correct, 1 - 1 / (correct.sum() + 2), 1 / ((~correct).sum() + 2))

    def log_loss(temperature: Array) -> Array:
        log_p = most_probable(logits / temperature, stops, empty)[1].sum(axis=1).clip(max=-1e-6)
        return -(targets * log_p + (1 - targets) * jnp.log(-jnp.expm1(log_p))).mean()

    candidates = np.geomspace(0.25, 4, 81).round(3)
    return float(candidates[np.argmin(jax.lax.map(log_loss, jnp.asarray(candidates)))])
