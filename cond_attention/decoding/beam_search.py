"""Batched beam search. It sees a model as one step function and a pytree of state."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from cond_attention.decoding.words import EOS, UNK, Step, for_each_caption


class Found(NamedTuple):
    """For each image and time, up to `max_words` + 1."""

    words: Int[Array, "batch time"]  # Padded with EOS.
    log_p: Float[Array, "batch time"]  # Of each word and of the end, and then 0.
    aux: PyTree  # Of the step that chose each word.


class _Path(NamedTuple):
    words: Int[Array, "*any time"]
    log_p: Float[Array, "*any time"]
    beams: Int[Array, "*any time"]  # Which beam it was at each time, to look up its aux.


class _Search(NamedTuple):
    time: Int[Array, ""]
    state: PyTree
    history: PyTree  # Each step's aux: (time, batch, beams, ...).
    live: _Path  # (batch, beams, time), with EOS from `time` on.
    live_log_p: Float[Array, "batch beams"]  # Minus infinity in an empty slot.
    best: _Path  # (batch, time): the best finished caption.
    best_score: Float[Array, " batch"]


def beam_search(
    step: Step,
    state: PyTree,
    beam_size: int,
    max_words: int,
    length_power: float = 0.0,
    suppress_unk: bool = False,
) -> Found:
    """The best caption for each image, of one to `max_words` words.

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
        state, logits, aux = step(search.state, search.live.words[..., time - 1])  # First an EOS.
        history = jax.tree.map(lambda past, now: past.at[time].set(now), search.history, aux)
        classes = jnp.arange(logits.shape[-1])
        banned = ((classes == EOS) & (time == 0)) | ((classes == UNK) & suppress_unk)
        log_p = jnp.where(banned, -jnp.inf, jax.nn.log_softmax(logits.astype(jnp.float32)))
        totals = (search.live_log_p[..., None] + log_p).reshape(batch, -1)
        totals, choices = jax.lax.top_k(totals, beam_size)
        parents, words = jnp.divmod(choices, len(classes))
        state, grown = jax.tree.map(lambda x: x[images[:, None], parents], (state, search.live))
        grown = _put(grown, time, _Path(words, log_p[images[:, None], parents, words], parents))

        scores = jnp.where(words == EOS, totals / (time + 1) ** length_power, -jnp.inf)
        best = _choose(scores.max(axis=1) > search.best_score, _top(grown, scores), search.best)
        best_score = jnp.maximum(scores.max(axis=1), search.best_score)

        grows = time < max_words  # The last step may end a caption, but not lengthen one.
        ended = _put(search.live, time, _Path(EOS, log_p[..., EOS], 0))  # type: ignore[arg-type]
        live_log_p = jnp.where(grows, jnp.where(words == EOS, -jnp.inf, totals), search.live_log_p)
        live = _choose(grows, grown, ended)
        return _Search(time + 1, state, history, live, live_log_p, best, best_score)

    state, shape = for_each_caption(state, beam_size), (batch, beam_size, max_words + 1)
    empty = _Path(jnp.full(shape, EOS, int), jnp.zeros(shape), jnp.zeros(shape, int))
    *_, aux = jax.eval_shape(step, state, empty.words[..., 0])
    history = jax.tree.map(lambda x: jnp.zeros((max_words + 1, *x.shape), x.dtype), aux)
    one_beam = jnp.full((batch, beam_size), -jnp.inf, float).at[:, 0].set(0)
    none = jnp.full(batch, -jnp.inf, float)
    start = _Search(jnp.int32(0), state, history, empty, one_beam, _top(empty, one_beam), none)
    end = jax.lax.while_loop(can_improve, advance, start)
    won = _choose(jnp.isfinite(end.best_score), end.best, _top(end.live, end.live_log_p))
    places = jnp.arange(max_words + 1), images[:, None], won.beams
    return Found(won.words, won.log_p, jax.tree.map(lambda past: past[places], end.history))


def _put(paths: _Path, time: Array, values: _Path) -> _Path:
    return jax.tree.map(lambda x, value: x.at[..., time].set(value), paths, values)


def _top(paths: _Path, scores: Float[Array, "batch beams"]) -> _Path:
    return jax.tree.map(lambda x: x[jnp.arange(len(x)), scores.argmax(axis=1)], paths)


def _choose(condition: Array, chosen: _Path, otherwise: _Path) -> _Path:
    return jax.tree.map(lambda a, b: jnp.where(condition[..., None], a, b), chosen, otherwise)
