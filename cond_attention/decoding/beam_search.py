"""Batched beam search, which sees a model only as a step function and a pytree of state."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from cond_attention.decoding.top_k import top_k
from cond_attention.decoding.words import EOS, UNK, Step, for_each_caption

Prefix = Int[Array, " time"]  # The words that every caption starts with, padded with EOS.


class BestCaptions(NamedTuple):
    """The best caption for each image. The time axis has length `max_words` + 1."""

    words: Int[Array, "batch time"]  # Padded with EOS.
    log_p: Float[Array, "batch time"]  # The log-probability of each word and the EOS, then zeros.
    aux: PyTree  # The auxiliary outputs of the step that chose each word.


class Hypotheses(NamedTuple):
    """Candidate captions for each image, in a fixed number of slots."""

    words: Int[Array, "batch slots time"]
    log_p: Float[Array, "batch slots time"]
    scores: Float[Array, "batch slots"]  # Minus infinity in an empty slot.


class _Path(NamedTuple):
    """The choices that a hypothesis has made at each step."""

    words: Int[Array, "*any time"]
    log_p: Float[Array, "*any time"]
    beams: Int[Array, "*any time"]  # The path's beam index at each step, to look up `history`.


class _SearchState(NamedTuple):
    time: Int[Array, ""]
    state: PyTree  # The model's state.
    history: PyTree  # Each step's auxiliary outputs, of shape (time, batch, beams, ...).
    live: _Path  # The unfinished hypotheses, (batch, beams, time), with EOS from `time` on.
    live_log_p: Float[Array, "batch beams"]  # Minus infinity in an empty slot.
    best: _Path  # The best finished caption, (batch, time).
    best_score: Float[Array, " batch"]


class SearchRules(NamedTuple):
    """The settings of a search.

    A finished caption leaves the beam, with the score log p / (words + 1) ** length_power.
    """

    beam_size: int  # 1 is greedy decoding.
    max_words: int
    length_power: float = 0.0
    suppress_unk: bool = False
    never_last: tuple[int, ...] = ()  # Words after which a caption may not end.
    # If false, no pair of words occurs twice, and no word does unless it is in `never_last`.
    repeats: bool = True
    allow_empty: bool = False  # A caption without a prefix may have no words.
    # Each class's singular, if given. A plural repeats its singular, and may not follow `articles`.
    singulars: tuple[int, ...] = ()
    articles: tuple[int, ...] = ()


def beam_search(
    step: Step, state: PyTree, rules: SearchRules, prefix: Prefix | None = None
) -> BestCaptions:
    """Returns the best caption for each image, which has at least one word after any prefix.

    The best unfinished hypothesis is returned only if no hypothesis finishes.
    """

    def can_improve(search: _SearchState) -> Array:
        """Returns whether a live hypothesis of any image could still beat its best caption."""
        bound = search.live_log_p.max(axis=1) / (rules.max_words + 1) ** rules.length_power
        return (search.time <= rules.max_words) & (bound > search.best_score).any()

    start = _initial_search(step, state, rules)
    end = jax.lax.while_loop(can_improve, lambda x: _advance(step, x, rules, prefix)[0], start)
    best = _select(jnp.isfinite(end.best_score), end.best, _best_path(end.live, end.live_log_p))
    times = jnp.arange(rules.max_words + 1)
    images = jnp.arange(len(best.words))[:, None]
    aux = jax.tree.map(lambda past: past[times, images, best.beams], end.history)
    return BestCaptions(best.words, best.log_p, aux)


def greedy(step: Step, state: PyTree, rules: SearchRules) -> BestCaptions:
    """Returns the same captions as a beam search with a beam size of 1.

    It takes a fixed number of steps, so that any runtime can run it.
    """

    def advance(carry: PyTree, time: Array) -> tuple[PyTree, BestCaptions]:
        state, so_far = carry
        previous_words = so_far[..., time - 1]  # At time 0 this wraps round to an EOS.
        state, logits, aux = step(state, previous_words)
        log_p = _allowed_log_p(logits, so_far, time, rules, None)
        ended = (previous_words == EOS) & (time > 0)
        must_end = ended | (time == rules.max_words)
        words = jnp.where(must_end, EOS, log_p.argmax(axis=-1))
        word_log_p = jnp.where(ended, 0, jnp.where(must_end, log_p[..., EOS], log_p.max(axis=-1)))
        so_far = jnp.where(times == time, words[..., None], so_far)
        return (state, so_far), BestCaptions(words, word_log_p, aux)

    times = jnp.arange(rules.max_words + 1)
    no_words = jnp.full((len(jax.tree.leaves(state)[0]), 1, len(times)), EOS, int)
    _, outputs = jax.lax.scan(advance, (for_each_caption(state, 1), no_words), times)
    return jax.tree.map(lambda x: x[:, :, 0].swapaxes(0, 1), outputs)


def all_hypotheses(
    step: Step, state: PyTree, rules: SearchRules, prefix: Prefix | None = None
) -> Hypotheses:
    """Returns every hypothesis that is in the beam at any step, ended with EOS and scored."""

    def step_without_aux(state: PyTree, words: Array) -> tuple[PyTree, Array, PyTree]:
        return *step(state, words)[:2], None

    def advance(search: _SearchState, _: None) -> tuple[_SearchState, Hypotheses]:
        return _advance(step_without_aux, search, rules, prefix)

    _, hypotheses = jax.lax.scan(
        advance, _initial_search(step_without_aux, state, rules), length=rules.max_words + 1
    )
    return jax.tree.map(lambda x: jnp.concatenate(x, axis=1), hypotheses)


def _initial_search(step: Step, state: PyTree, rules: SearchRules) -> _SearchState:
    """Returns the search state before the first step, with one live, empty hypothesis per image."""
    batch = len(jax.tree.leaves(state)[0])
    steps = rules.max_words + 1
    state = for_each_caption(state, rules.beam_size)
    shape = (batch, rules.beam_size, steps)
    empty = _Path(jnp.full(shape, EOS, int), jnp.zeros(shape), jnp.zeros(shape, int))
    *_, aux = jax.eval_shape(step, state, empty.words[..., 0])
    history = jax.tree.map(lambda x: jnp.zeros((steps, *x.shape), x.dtype), aux)
    live_log_p = jnp.full(shape[:2], -jnp.inf, float).at[:, 0].set(0)
    best_score = jnp.full(batch, -jnp.inf, float)
    return _SearchState(
        jnp.int32(0), state, history, empty, live_log_p, _best_path(empty, live_log_p), best_score
    )


def _advance(
    step: Step, search: _SearchState, rules: SearchRules, prefix: Prefix | None
) -> tuple[_SearchState, Hypotheses]:
    """Runs one step of the search.

    Returns the new search state, and the hypotheses that were live before the step, each ended with
    EOS and scored.
    """
    time = search.time
    images = jnp.arange(len(search.best_score))[:, None]
    previous_words = search.live.words[..., time - 1]  # At time 0 this wraps round to an EOS.
    state, logits, aux = step(search.state, previous_words)
    history = jax.tree.map(lambda past, now: past.at[time].set(now), search.history, aux)
    log_p = _allowed_log_p(logits, search.live.words, time, rules, prefix)
    totals = (search.live_log_p[..., None] + log_p).reshape(len(images), -1)
    totals, choices = top_k(totals, rules.beam_size)
    parents, words = jnp.divmod(choices, log_p.shape[-1])
    state, extended = jax.tree.map(lambda x: x[images, parents], (state, search.live))
    extended = _set_at_time(extended, time, _Path(words, log_p[images, parents, words], parents))

    length_penalty = (time + 1) ** rules.length_power
    scores = jnp.where(words == EOS, totals / length_penalty, -jnp.inf)
    best = _select(
        scores.max(axis=1) > search.best_score, _best_path(extended, scores), search.best
    )
    best_score = jnp.maximum(scores.max(axis=1), search.best_score)

    # The last step may end a caption, but not lengthen one.
    can_extend = time < rules.max_words
    ended = _set_at_time(search.live, time, _Path(EOS, log_p[..., EOS], 0))  # type: ignore[arg-type]
    live_log_p = jnp.where(can_extend, jnp.where(words == EOS, -jnp.inf, totals), search.live_log_p)
    live = _select(can_extend, extended, ended)
    ended_scores = (search.live_log_p + log_p[..., EOS]) / length_penalty
    search = _SearchState(time + 1, state, history, live, live_log_p, best, best_score)
    return search, Hypotheses(ended.words, ended.log_p, ended_scores)


def _allowed_log_p(
    logits: Float[Array, "batch beams classes"],
    so_far: Int[Array, "batch beams time"],
    time: Int[Array, ""],
    rules: SearchRules,
    prefix: Prefix | None,
) -> Float[Array, "batch beams classes"]:
    """Returns the log-probabilities, with minus infinity for words that may not come next."""
    classes = jnp.arange(logits.shape[-1])
    prefix_length = 0 if prefix is None else (prefix != EOS).sum()
    previous_words = so_far[..., time - 1]
    needs_word = (time == prefix_length) & ((prefix_length > 0) | (not rules.allow_empty))
    banned = ((classes == EOS) & needs_word) | ((classes == UNK) & rules.suppress_unk)
    singulars = jnp.array(rules.singulars) if rules.singulars else classes
    if rules.articles:
        after_article = jnp.isin(previous_words, jnp.array(rules.articles))
        banned |= (singulars != classes) & after_article[..., None]
    if not rules.repeats:
        words = singulars[so_far], singulars[previous_words], singulars
        banned |= _would_repeat(*words, rules.never_last)
    if rules.never_last:
        cannot_end = jnp.isin(previous_words, jnp.array(rules.never_last))
        banned |= (classes == EOS) & cannot_end[..., None]
    if prefix is not None:
        banned = jnp.where(time < prefix_length, classes != prefix[time], banned)
    return jnp.where(banned, -jnp.inf, jax.nn.log_softmax(logits.astype(jnp.float32)))


def _would_repeat(
    so_far: Int[Array, "batch beams time"],
    previous_words: Int[Array, "batch beams"],
    classes: Int[Array, " classes"],
    repeatable: tuple[int, ...],
) -> Bool[Array, "batch beams classes"]:
    """Marks the words that would repeat a word or a pair of words.

    A `repeatable` word may occur again, but not twice in a row.
    """
    previous_words = previous_words[..., None]
    predecessors = jnp.pad(so_far[..., :-1], [(0, 0), (0, 0), (1, 0)], constant_values=EOS)
    is_banned = (
        ~jnp.isin(so_far, jnp.array([EOS, *repeatable]))
        | (predecessors == previous_words)
        | (so_far == previous_words)
    )
    banned_words = jnp.where(is_banned & (so_far != EOS), so_far, -1)
    return (banned_words[..., None] == classes).any(axis=-2)


def _set_at_time(paths: _Path, time: Array, values: _Path) -> _Path:
    return jax.tree.map(lambda x, value: x.at[..., time].set(value), paths, values)


def _best_path(paths: _Path, scores: Float[Array, "batch beams"]) -> _Path:
    """Returns each image's highest-scoring path."""
    return jax.tree.map(lambda x: x[jnp.arange(len(x)), scores.argmax(axis=1)], paths)


def _select(condition: Array, if_true: _Path, if_false: _Path) -> _Path:
    return jax.tree.map(lambda a, b: jnp.where(condition[..., None], a, b), if_true, if_false)
