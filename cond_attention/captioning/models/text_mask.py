"""The parts of text-conditional attention (Zhou et al. 2017, eq. 5 and 6).

Each word has a learnt mask over the image's channels. The image is multiplied by the mean mask of
the words so far, and then goes through a transfer function.
"""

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
    # This one is not in the paper. A plain softmax saturates, and then keeps only one channel.
    "tempered_softmax": lambda x: x.shape[-1] * nn.softmax(nn.standardize(x)),
}
Transfer = Annotated[str, one_of(*TRANSFERS)]

# The masks of the last n words, and how many of those slots are filled. For the whole sentence,
# there is one slot with the sum of all the masks so far, and the count is the number of words.
History = tuple[Float[Array, "*batch n channels"], Float[Array, "*batch 1"]]


def near_one(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "classes channels"]:
    """Initialises the masks close to 1, so that at first they barely change the image."""
    return 1 + 0.001 * jax.random.normal(key, shape)


def no_history(batch: int, ngram: int, channels: int) -> History:
    """Returns the empty history from before the first word."""
    return jnp.zeros((batch, ngram or 1, channels)), jnp.zeros((batch, 1))


def mean_mask(history: History, mask: Units, ngram: int) -> tuple[History, Units]:
    """Adds a word's mask to the history, and returns the new history and its mean mask.

    The mean is over the last `ngram` words, or over all the words so far if `ngram` is 0.
    """
    masks, count = history
    mask = mask[..., None, :]
    if ngram:
        masks = jnp.concatenate([masks[..., 1:, :], mask], axis=-2)
        count = jnp.minimum(count + 1, ngram)
    else:
        masks = masks + mask
        count = count + 1
    return (masks, count), masks.sum(axis=-2) / count
