"""Draws captions from a model, through the same step function as beam search."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from cond_attention.decoding.words import EOS, Mask, Step, Words, for_each_caption
from cond_attention.layers.endings import up_to_end


def sample(step: Step, state: PyTree, draws: Float[Array, "batch n time"]) -> tuple[Words, Mask]:
    """Each word takes one uniform draw, where Gumbel noise would take one for each class.

    The mask holds the words up to and with the first EOS.
    """

    def advance(carry: PyTree, draw: Float[Array, "batch captions"]) -> tuple[PyTree, Array]:
        state, logits, _ = step(*carry)
        below = jnp.cumsum(jax.nn.softmax(logits.astype(jnp.float32)), axis=-1)
        words = (below[..., :-1] <= draw[..., None] * below[..., -1:]).sum(axis=-1)
        return (state, words), words

    start = for_each_caption(state, draws.shape[1]), jnp.full(draws.shape[:2], EOS, int)
    _, words = jax.lax.scan(advance, start, jnp.moveaxis(draws, -1, 0))
    words = jnp.moveaxis(words, 0, -1)
    return words, up_to_end(words, EOS)
