"""Lets a reader decode past the length of its longest training label, if its weights allow it.

A reader that is fine-tuned from the `text` model has learnt to stop where the text ends, and not
after a fixed number of characters. It therefore runs a few more steps in decoding than in training.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cond_attention.layers.shapes import Images
from cond_attention.reading.models.base import Logits, initialise

_SPARE_STEPS = 4
# This is added to the log-probability of a text that uses every step, since it may be cut short.
TRUNCATION_PENALTY = math.log(0.01)


def with_spare_steps(module: Any, images: Images, is_built_in: bool) -> Any:
    """Returns the module with a few extra steps, or unchanged if its length must stay fixed."""
    if not getattr(module, "reads_any_length", False):
        return module
    longer = module.clone(length=module.length + _SPARE_STEPS)

    def shapes(candidate: Any) -> Any:
        return jax.eval_shape(
            lambda: initialise(candidate, jax.random.key(0), images, candidate.length)
        )

    # A user's subclass may have added weights for each position.
    return longer if is_built_in or shapes(longer) == shapes(module) else module


def with_clear_end(logits: Logits, trained_length: int) -> Logits:
    """Makes the blank certain at the step after the longest label, if it is already probable.

    Training never reaches that step, so any remaining uncertainty there says nothing about the
    image.
    """
    _, length, classes = logits.shape
    is_end_blank = np.outer(np.arange(length) == trained_length, np.arange(classes) == classes - 1)
    probably_ends = jax.nn.softmax(logits[:, trained_length].astype(jnp.float32))[:, -1] > 0.9
    return logits + jnp.where(probably_ends[:, None, None] & is_end_blank, 60.0, 0.0)
