"""Text-conditional attention (Zhou et al., eq. 5 and 6): the words so far mask the channels."""

from collections.abc import Callable
from typing import Annotated

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from cond_attention.layers.lstm import Units
from cond_attention.settings.rules import one_of

TRANSFERS: dict[str, Callable[[Array], Array]] = {
    "tanh": jnp.tanh,
    "relu": nn.relu,
    "sigmoid": nn.sigmoid,
    "softmax": nn.softmax,
    # Ours. A plain softmax saturates, and then passes on one channel of the image.
    "tempered_softmax": lambda x: x.shape[-1] * nn.softmax(nn.standardize(x)),
}
Transfer = Annotated[str, one_of(*TRANSFERS)]

# The last n masks, or for the whole sentence their sum; and how many masks that is.
History = tuple[Float[Array, "*batch n channels"], Float[Array, "*batch 1"]]


def near_one(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "classes channels"]:
    return 1 + 0.001 * jax.random.normal(key, shape)


def no_history(batch: int, ngram: int, channels: int) -> History:
    return jnp.zeros((batch, ngram or 1, channels)), jnp.zeros((batch, 1))


def mean_mask(history: History, mask: Units, ngram: int) -> tuple[History, Units]:
    """Adds a word's mask. An `ngram` of 0 is the whole sentence."""
    (masks, count), mask = history, mask[..., None, :]
    if ngram:
        masks = jnp.concatenate([masks[..., 1:, :], mask], axis=-2)
        count = jnp.minimum(count + 1, ngram)
    else:
        masks, count = masks + mask, count + 1
    return (masks, count), masks.sum(axis=-2) / count
