"""Beam search against exhaustive search."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from cond_attention.captioning.alternatives import next_best
from cond_attention.decoding.beam_search import SearchRules, all_hypotheses, beam_search, greedy
from cond_attention.decoding.words import EOS, UNK
from cond_attention.engine.predictor import Decoded, Request

RNG = np.random.default_rng(0)


def table_model(table):
    """Its logits depend on the whole history: table[image, history as a number]."""

    def step(history, words):
        history = history * 4 + words
        return history, jnp.asarray(table)[jnp.arange(len(table))[:, None], history], {}

    return step, jnp.zeros(len(table), int)


def table_search(table, beam_size, prefix=None, **options):
    return np.asarray(
        beam_search(*table_model(table), SearchRules(beam_size, 3, **options), prefix).words
    )


def table_log_p(rows, caption):
    histories = itertools.accumulate(caption, lambda history, word: history * 4 + word, initial=0)
    return sum(log_softmax(rows[h])[word] for h, word in zip(histories, caption, strict=False))


TABLE = RNG.normal(0, 1.5, (60, 64, 4)).astype(np.float32)


@pytest.mark.parametrize(("power", "suppress"), [(0, False), (1, False), (0.7, True)])
def test_a_wide_beam_equals_exhaustive_search(power, suppress):
    words = [2, 3] if suppress else [UNK, 2, 3]
    captions = [(*c, EOS) for n in (1, 2, 3) for c in itertools.product(words, repeat=n)]
    found = table_search(TABLE, 108, length_power=power, suppress_unk=suppress)
    for rows, caption in zip(TABLE, found, strict=True):
        best = max(captions, key=lambda c: table_log_p(rows, c) / len(c) ** power)
        assert tuple(caption) == best + (EOS,) * (4 - len(best))


def test_some_words_may_not_come_last():
    captions = [(*c, EOS) for n in (1, 2, 3) for c in itertools.product([UNK, 2, 3], repeat=n)]
    for rows, caption in zip(TABLE, table_search(TABLE, 108, never_last=(UNK, 3)), strict=True):
        best = max((c for c in captions if c[-2] == 2), key=lambda c: table_log_p(rows, c))
        assert tuple(caption) == best + (EOS,) * (4 - len(best))


def test_without_repeats_only_a_function_word_comes_twice_and_never_in_a_row():
    captions = [(*c, EOS) for n in (0, 1, 2, 3) for c in itertools.product([UNK, 2, 3], repeat=n)]
    allowed = [
        c
        for c in captions
        if max(c.count(UNK), c.count(2)) < 2 and not {(3, 3), (3, EOS)} & set(itertools.pairwise(c))
    ]
    rules = {"never_last": (3,), "repeats": False, "allow_empty": True, "length_power": 1.0}
    for rows, caption in zip(TABLE, table_search(TABLE, 108, **rules), strict=True):
        best = max(allowed, key=lambda c: table_log_p(rows, c) / len(c))
        assert tuple(caption) == best + (EOS,) * (4 - len(best))


def test_without_repeats_no_pair_of_function_words_comes_twice():
    def step(state, words):  # It would say 2, 3, 2, 3 and so on, and its last choice is to end.
        return state, jnp.array([-9.0, -8, 0, 0]) - 5 * jax.nn.one_hot(words, 4), {}

    rules = SearchRules(1, 6, never_last=(2, 3), repeats=False)
    assert greedy(step, jnp.zeros(1), rules).words[0, :4].tolist() == [2, 3, 2, UNK]


def test_a_beam_of_1_is_greedy():
    for rows, caption in zip(TABLE, table_search(TABLE, 1, length_power=1.0), strict=True):
        words = [rows[0, 1:].argmax() + 1]
        while len(words) < 3 and words[-1] != EOS:
            words.append(rows[int("".join(map(str, words)), 4)].argmax())
        assert list(caption) == words + [EOS] * (4 - len(words))


@pytest.mark.parametrize("options", [{"suppress_unk": True}, {"repeats": False}])
def test_the_exported_greedy_search_is_a_beam_of_1(options):
    rules = SearchRules(1, 3, never_last=(3,), **options)
    found, wanted = (search(*table_model(TABLE), rules) for search in (greedy, beam_search))
    np.testing.assert_array_equal(found.words, wanted.words)
    np.testing.assert_allclose(found.log_p, wanted.log_p, rtol=1e-5)


def test_batch_mates_change_nothing():
    together = table_search(TABLE, 2, length_power=1.0)
    for index in range(0, 60, 20):
        alone = table_search(TABLE[index : index + 1], 2, length_power=1.0)
        np.testing.assert_array_equal(alone[0], together[index])


def test_if_no_beam_ends_the_best_live_one_is_returned():
    table = np.where(np.arange(4) == EOS, -99, TABLE)
    for rows, caption in zip(table, table_search(table, 9), strict=True):
        best = max(itertools.product([1, 2, 3], repeat=3), key=lambda c: table_log_p(rows, c))
        assert tuple(caption) == (*best, EOS)


def padded(caption):
    return jnp.array([*caption, EOS, EOS, EOS, EOS][:4])


def continuations(prefix, words=(UNK, 2, 3)):
    lengths = range(1, 4 - len(prefix))
    return [(*prefix, *c, EOS) for n in lengths for c in itertools.product(words, repeat=n)]


@pytest.mark.parametrize("prefix", [(3,), (UNK, 2)])
def test_a_prefix_gets_its_best_continuation_even_if_it_has_a_suppressed_word(prefix):
    found = table_search(TABLE, 36, padded(prefix), suppress_unk=True)
    for rows, caption in zip(TABLE, found, strict=True):
        best = max(continuations(prefix, (2, 3)), key=lambda c: table_log_p(rows, c))
        np.testing.assert_array_equal(caption, padded(best))


def levenshtein(a, b):
    if not (a and b):
        return len(a) + len(b)
    replaced = levenshtein(a[1:], b[1:]) + (a[0] != b[0])
    return min(replaced, levenshtein(a[1:], b) + 1, levenshtein(a, b[1:]) + 1)


@pytest.mark.parametrize(
    ("beam_size", "power", "diverse", "prefix"),
    [(108, 0, False, ()), (108, 1, True, ()), (1, 0, False, ()), (2, 0.5, False, (2,))],
)
def test_alternatives_are_the_next_best_of_exhaustive_search(beam_size, power, diverse, prefix):
    rules, given = SearchRules(beam_size, 3, power), padded(prefix) if prefix else None
    answers = jax.device_get(beam_search(*table_model(TABLE), rules, given))
    every = jax.device_get(
        all_hypotheses(*table_model(TABLE), rules._replace(beam_size=108), given)
    )
    for index, rows in enumerate(TABLE):
        ids, log_p = answers.words[index], answers.log_p[index]
        best = Decoded(ids, log_p, (ids != EOS).sum(), {}, prefix)
        own = jax.tree.map(lambda x, i=index: x[i : i + 1], every)
        others = next_best(best, own, Request(4, "", diverse), lambda x: x.log_p.sum())

        ranked = sorted(
            continuations(prefix), key=lambda c: -table_log_p(rows, c) / len(c) ** power
        )
        wanted = [(*ids[: best.length], EOS)]
        for caption in ranked:
            less_sure = table_log_p(rows, caption) <= table_log_p(rows, wanted[0])
            if less_sure and all(levenshtein(caption, other) > diverse for other in wanted):
                wanted.append(caption)
        wanted = sorted(wanted[:4], key=lambda c: -table_log_p(rows, c))
        assert [(*x.ids[: x.length], EOS) for x in others] == wanted[1:]
        for other, caption in zip(others, wanted[1:], strict=False):
            assert other.log_p.sum() == pytest.approx(table_log_p(rows, caption), abs=1e-4)
