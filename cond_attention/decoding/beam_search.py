"""Batched beam search. It sees a model as one step function and a pytree of state."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from cond_attention.decoding.words import EOS, UNK, Step, for_each_caption

Prefix = Int[Array, " time"]  # The words that every caption starts with, padded with EOS.


class BestCaptions(NamedTuple):
    """For each image and time, up to `max_words` + 1."""

    words: Int[Array, "batch time"]  # Padded with EOS.
    log_p: Float[Array, "batch time"]  # Of each word and of the end, and then 0.
    aux: PyTree  # Of the step that chose each word.


class Hypotheses(NamedTuple):
    words: Int[Array, "batch slots time"]
    log_p: Float[Array, "batch slots time"]
    scores: Float[Array, "batch slots"]  # Minus infinity in an empty slot.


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


class SearchRules(NamedTuple):
    """A finished caption scores log p / (words + 1) ** length_power, and leaves the beam."""

    beam_size: int  # 1 is greedy decoding.
    max_words: int
    length_power: float = 0.0
    suppress_unk: bool = False
    never_last: tuple[int, ...] = ()  # Words after which a caption may not end.


def beam_search(
    step: Step, state: PyTree, rules: SearchRules, prefix: Prefix | None = None
) -> BestCaptions:
    """The best caption for each image: the prefix and at least one more word.

    Only if none finishes is the best unfinished one returned.
    """

    def can_improve(search: _Search) -> Array:
        bound = search.live_log_p.max(axis=1) / (rules.max_words + 1) ** rules.length_power
        return (search.time <= rules.max_words) & (bound > search.best_score).any()

    start = _start(step, state, rules)
    end = jax.lax.while_loop(can_improve, lambda x: _advance(step, x, rules, prefix)[0], start)
    won = _choose(jnp.isfinite(end.best_score), end.best, _top(end.live, end.live_log_p))
    places = jnp.arange(rules.max_words + 1), jnp.arange(len(won.words))[:, None], won.beams
    return BestCaptions(won.words, won.log_p, jax.tree.map(lambda past: past[places], end.history))


def greedy(step: Step, state: PyTree, rules: SearchRules) -> BestCaptions:
    """What a beam of 1 finds, by a fixed number of steps, which any runtime can run."""

    def advance(carry: PyTree, time: Array) -> tuple[PyTree, BestCaptions]:
        state, last = carry
        state, logits, aux = step(state, last)
        log_p, ended = _allowed(logits, last, time, rules, None), (last == EOS) & (time > 0)
        forced = ended | (time == rules.max_words)
        words = jnp.where(forced, EOS, log_p.argmax(axis=-1))
        chosen = jnp.where(ended, 0, jnp.where(forced, log_p[..., EOS], log_p.max(axis=-1)))
        return (state, words), BestCaptions(words, chosen, aux)

    start = for_each_caption(state, 1), jnp.full((len(jax.tree.leaves(state)[0]), 1), EOS, int)
    _, found = jax.lax.scan(advance, start, jnp.arange(rules.max_words + 1))
    return jax.tree.map(lambda x: x[:, :, 0].swapaxes(0, 1), found)


def all_hypotheses(
    step: Step, state: PyTree, rules: SearchRules, prefix: Prefix | None = None
) -> Hypotheses:
    """Every caption that is in the beam at some time, with an end put to it."""

    def silent(state: PyTree, words: Array) -> tuple[PyTree, Array, PyTree]:
        return *step(state, words)[:2], None

    def advance(search: _Search, _: None) -> tuple[_Search, Hypotheses]:
        return _advance(silent, search, rules, prefix)

    _, found = jax.lax.scan(advance, _start(silent, state, rules), length=rules.max_words + 1)
    return jax.tree.map(lambda x: jnp.concatenate(x, axis=1), found)


def _start(step: Step, state: PyTree, rules: SearchRules) -> _Search:
    batch, times = len(jax.tree.leaves(state)[0]), rules.max_words + 1
    state, shape = for_each_caption(state, rules.beam_size), (batch, rules.beam_size, times)
    empty = _Path(jnp.full(shape, EOS, int), jnp.zeros(shape), jnp.zeros(shape, int))
    *_, aux = jax.eval_shape(step, state, empty.words[..., 0])
    history = jax.tree.map(lambda x: jnp.zeros((times, *x.shape), x.dtype), aux)
    one_beam = jnp.full(shape[:2], -jnp.inf, float).at[:, 0].set(0)
    none = jnp.full(batch, -jnp.inf, float)
    return _Search(jnp.int32(0), state, history, empty, one_beam, _top(empty, one_beam), none)


def _advance(
    step: Step, search: _Search, rules: SearchRules, prefix: Prefix | None
) -> tuple[_Search, Hypotheses]:
    time, images = search.time, jnp.arange(len(search.best_score))[:, None]
    last = search.live.words[..., time - 1]  # At first an EOS.
    state, logits, aux = step(search.state, last)
    history = jax.tree.map(lambda past, now: past.at[time].set(now), search.history, aux)
    log_p = _allowed(logits, last, time, rules, prefix)
    totals = (search.live_log_p[..., None] + log_p).reshape(len(images), -1)
    totals, choices = jax.lax.top_k(totals, rules.beam_size)
    parents, words = jnp.divmod(choices, log_p.shape[-1])
    state, grown = jax.tree.map(lambda x: x[images, parents], (state, search.live))
    grown = _put(grown, time, _Path(words, log_p[images, parents, words], parents))

    length = (time + 1) ** rules.length_power
    scores = jnp.where(words == EOS, totals / length, -jnp.inf)
    best = _choose(scores.max(axis=1) > search.best_score, _top(grown, scores), search.best)
    best_score = jnp.maximum(scores.max(axis=1), search.best_score)

    grows = time < rules.max_words  # The last step may end a caption, but not lengthen one.
    ended = _put(search.live, time, _Path(EOS, log_p[..., EOS], 0))  # type: ignore[arg-type]
    live_log_p = jnp.where(grows, jnp.where(words == EOS, -jnp.inf, totals), search.live_log_p)
    live = _choose(grows, grown, ended)
    if_ended = (search.live_log_p + log_p[..., EOS]) / length
    search = _Search(time + 1, state, history, live, live_log_p, best, best_score)
    return search, Hypotheses(ended.words, ended.log_p, if_ended)


def _allowed(
    logits: Float[Array, "batch beams classes"],
    last: Int[Array, "batch beams"],
    time: Int[Array, ""],
    rules: SearchRules,
    prefix: Prefix | None,
) -> Float[Array, "batch beams classes"]:
    """Log-probabilities, with minus infinity for a word that may not come next."""
    classes = jnp.arange(logits.shape[-1])
    given = 0 if prefix is None else (prefix != EOS).sum()
    banned = ((classes == EOS) & (time == given)) | ((classes == UNK) & rules.suppress_unk)
    if rules.never_last:
        banned |= (classes == EOS) & jnp.isin(last, jnp.array(rules.never_last))[..., None]
    if prefix is not None:
        banned = jnp.where(time < given, classes != prefix[time], banned)
    return jnp.where(banned, -jnp.inf, jax.nn.log_softmax(logits.astype(jnp.float32)))


def _put(paths: _Path, time: Array, values: _Path) -> _Path:
    return jax.tree.map(lambda x, value: x.at[..., time].set(value), paths, values)


def _top(paths: _Path, scores: Float[Array, "batch beams"]) -> _Path:
    return jax.tree.map(lambda x: x[jnp.arange(len(x)), scores.argmax(axis=1)], paths)


def _choose(condition: Array, chosen: _Path, otherwise: _Path) -> _Path:
    return jax.tree.map(lambda a, b: jnp.where(condition[..., None], a, b), chosen, otherwise)
