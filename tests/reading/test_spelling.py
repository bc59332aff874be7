"""The lean towards listed words, against a sum over every text."""

import itertools

import numpy as np
import pytest
from scipy.special import softmax

from cond_attention.reading.decoding.word_prior import apply_word_prior, listed_share, word_list

ALPHABET = "aAb1"
WORDS = ["Aba", "abba", "bab", "ab", "abc", "a1a", "babab", "aba"]


def marginals(p, bonus):
    ids = np.array(list(itertools.product(range(5), repeat=len(p))))
    joint = p[np.arange(len(p)), ids].prod(axis=1)
    texts = np.array(["".join("aab1$"[i] for i in row).split("$")[0] for row in ids])
    best = max(["ab", "aba", "abba", "bab", "babab"], key=lambda word: joint[texts == word].sum())
    joint *= 1 + np.exp(bonus) * (texts == best)
    return np.array([np.bincount(column, joint) for column in ids.T]) / joint.sum()


@pytest.mark.parametrize("length", [2, 4, 5, 6])
def test_each_position_gets_its_marginal(length):
    logits = 2 * np.random.default_rng(length).normal(size=(8, length, 5))
    logits[..., ALPHABET.index("1")] = logits.min(axis=2)
    found = softmax(apply_word_prior(logits, word_list(WORDS), ALPHABET, 4.0), axis=2)
    wanted = [marginals(p, 4.0) for p in softmax(logits, axis=2)]
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("likely", "wanted"), [("aBa$", "aba$"), ("a1a$", "a1a$"), ("aba1", "aba1")]
)
def test_a_likely_digit_is_not_corrected_to_a_word(likely, wanted):
    """The reader gives the likely text 0.9 at each position, and the word "aba" the rest."""
    classes = list("abB1$")
    p = 0.9 * (np.c_[list(likely)] == classes) + 0.1 * (np.c_[list("aba$")] == classes) + 1e-9
    found = apply_word_prior(np.log(p)[None], word_list(WORDS), "abx1", 5.0)
    assert "".join(classes[index] for index in found[0].argmax(axis=1)) == wanted


def test_an_empty_list_changes_nothing_at_any_length():
    logits = np.random.default_rng(0).normal(size=(2, 25, 5)).astype(np.float32)
    np.testing.assert_array_equal(apply_word_prior(logits, word_list(), ALPHABET, 4.0), logits)


def test_only_plain_words_are_listed():
    assert listed_share(["ABA", "abba", "ab", "a1a", "", "ba"], word_list(WORDS)) == 3 / 6
