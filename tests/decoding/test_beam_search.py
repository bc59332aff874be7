"""Beam search against exhaustive search."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from cond_attention.decoding.beam_search import beam_search
from cond_attention.decoding.words import EOS, UNK

RNG = np.random.default_rng(0)


def table_search(table, beam_size, **options):
    """A model whose logits depend on the whole history: table[image, history as a number]."""

    def step(history, words):
        history = history * 4 + words
        return history, jnp.asarray(table)[jnp.arange(len(table))[:, None], history], {}

    return np.asarray(beam_search(step, jnp.zeros(len(table), int), beam_size, 3, **options).words)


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


def test_a_beam_of_1_is_greedy():
    for rows, caption in zip(TABLE, table_search(TABLE, 1, length_power=1.0), strict=True):
        greedy = [rows[0, 1:].argmax() + 1]
        while len(greedy) < 3 and greedy[-1] != EOS:
            greedy.append(rows[int("".join(map(str, greedy)), 4)].argmax())
        assert list(caption) == greedy + [EOS] * (4 - len(greedy))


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
