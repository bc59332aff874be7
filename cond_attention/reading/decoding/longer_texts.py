"""Lets a reader go on past its longest training label, where its weights allow that.

A reader that is tuned from `text` has learnt to stop where the text stops, and not after a number
of characters. So it runs a few more steps in decoding than in training.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cond_attention.layers.shapes import Images
from cond_attention.reading.models.base import Logits, initialise

_SPARE_STEPS = 4
UNENDED = math.log(0.01)  # A text that takes every step may go on, and its score gets this added.


def with_spare_steps(module: Any, view: Images, is_built_in: bool) -> Any:
    """Returns the module with spare steps, or as it is if it reads a fixed number of positions."""
    if not getattr(module, "reads_any_length", False):
        return module
    longer = module.clone(length=module.length + _SPARE_STEPS)

    def shapes(candidate: Any) -> Any:
        return jax.eval_shape(
            lambda: initialise(candidate, jax.random.key(0), view, candidate.length)
        )

    # A user's subclass may have added weights for each position.
    return longer if is_built_in or shapes(longer) == shapes(module) else module


def with_clear_end(logits: Logits, trained_length: int) -> Logits:
    """Takes a probable end after the longest label as certain.

    Training never shows that step, so the doubt that is left there says nothing about the image.
    """
    _, length, classes = logits.shape
    end = np.outer(np.arange(length) == trained_length, np.arange(classes) == classes - 1)
    clear = jax.nn.softmax(logits[:, trained_length].astype(jnp.float32))[:, -1] > 0.9
    return logits + jnp.where(clear[:, None, None] & end, 60.0, 0.0)
