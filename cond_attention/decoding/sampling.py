"""Samples captions from a model, through the same step function as beam search."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from cond_attention.decoding.words import EOS, Mask, Step, Words, for_each_caption
from cond_attention.layers.endings import up_to_end


def sample(step: Step, state: PyTree, draws: Float[Array, "batch n time"]) -> tuple[Words, Mask]:
    """Samples `n` captions per image, and returns their words and a mask.

    The mask is true up to and including the first EOS. `draws` holds uniform random numbers. Each
    word is sampled by inverting the cumulative distribution, which needs one random number, whereas
    Gumbel noise would need one for each class.
    """

    def advance(carry: PyTree, draw: Float[Array, "batch captions"]) -> tuple[PyTree, Array]:
        state, logits, _ = step(*carry)
        cdf = jnp.cumsum(jax.nn.softmax(logits.astype(jnp.float32)), axis=-1)
        words = (cdf[..., :-1] <= draw[..., None] * cdf[..., -1:]).sum(axis=-1)
        return (state, words), words

    initial_state = for_each_caption(state, draws.shape[1])
    initial_words = jnp.full(draws.shape[:2], EOS, int)
    _, words = jax.lax.scan(advance, (initial_state, initial_words), jnp.moveaxis(draws, -1, 0))
    words = jnp.moveaxis(words, 0, -1)
    return words, up_to_end(words, EOS)
