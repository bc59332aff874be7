"""Batched beam search. It sees a model as one step function and a pytree of state."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from cond_attention.models.decoder import EOS, UNK, for_each_caption

# (state, the last words) -> state, logits. Every array starts with (batch, beams).
Step = Callable[
    [PyTree, Int[Array, "batch beams"]], tuple[PyTree, Float[Array, "batch beams classes"]]
]


class _Search(NamedTuple):
    time: Int[Array, ""]
    state: PyTree
    live: Int[Array, "batch beams time"]  # EOS from `time` on.
    live_log_p: Float[Array, "batch beams"]  # Minus infinity in an empty slot.
    best: Int[Array, "batch time"]  # The best finished caption.
    best_score: Float[Array, " batch"]


def beam_search(
    step: Step,
    state: PyTree,
    beam_size: int,
    max_words: int,
    length_power: float = 0.0,
    suppress_unk: bool = False,
) -> Int[Array, "batch max_words+1"]:
    """The best caption for each image, of one to `max_words` words, padded with EOS.

    A finished caption scores log p / (words + 1) ** length_power, and leaves the beam. Only if none
    finishes is the best unfinished one returned. A beam of 1 is greedy decoding.
    """
    batch = len(jax.tree.leaves(state)[0])
    images = jnp.arange(batch)

    def can_improve(search: _Search) -> Array:
        bound = search.live_log_p.max(axis=1) / (max_words + 1) ** length_power
        return (search.time <= max_words) & (bound > search.best_score).any()

    def advance(search: _Search) -> _Search:
        time = search.time
        state, logits = step(search.state, search.live[..., time - 1])  # At time 0, an EOS.
        classes = jnp.arange(logits.shape[-1])
        banned = ((classes == EOS) & (time == 0)) | ((classes == UNK) & suppress_unk)
        log_p = jnp.where(banned, -jnp.inf, jax.nn.log_softmax(logits.astype(jnp.float32)))
        totals = (search.live_log_p[..., None] + log_p).reshape(batch, -1)
        totals, choices = jax.lax.top_k(totals, beam_size)
        parents, words = jnp.divmod(choices, len(classes))
        state, live = jax.tree.map(lambda x: x[images[:, None], parents], (state, search.live))

        scores = jnp.where(words == EOS, totals / (time + 1) ** length_power, -jnp.inf)
        better = scores.max(axis=1) > search.best_score
        best = jnp.where(better[:, None], live[images, scores.argmax(axis=1)], search.best)
        best_score = jnp.maximum(scores.max(axis=1), search.best_score)

        grows = time < max_words  # The last step may end a caption, but not lengthen one.
        live = jnp.where(grows, live.at[..., time].set(words), search.live)
        live_log_p = jnp.where(grows, jnp.where(words == EOS, -jnp.inf, totals), search.live_log_p)
        return _Search(time + 1, state, live, live_log_p, best, best_score)

    empty = jnp.full((batch, beam_size, max_words + 1), EOS)
    one_beam = jnp.full((batch, beam_size), -jnp.inf).at[:, 0].set(0)
    none = jnp.full(batch, -jnp.inf)
    start = _Search(
        jnp.int32(0), for_each_caption(state, beam_size), empty, one_beam, empty[:, 0], none
    )
    end = jax.lax.while_loop(can_improve, advance, start)
    unfinished = end.live[images, end.live_log_p.argmax(axis=1)]
    return jnp.where(jnp.isfinite(end.best_score)[:, None], end.best, unfinished)
