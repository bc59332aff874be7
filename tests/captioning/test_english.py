"""The rules of `decode.english`."""

import jax.numpy as jnp
import numpy as np
import pytest

from cond_attention.captioning.english import with_articles, with_plurals
from cond_attention.decoding.beam_search import SearchRules, greedy

WORDS = "<EOS> <UNK> a an and as box boxes pony ponies owl owls unicycle urn hourglass one bus"
VOCABULARY = WORDS.split()


def ids(text):
    return jnp.array([*map(VOCABULARY.index, text.split()), 0])


@pytest.mark.parametrize(
    "right", ["an owl and a pony", "a unicycle and an urn", "an hourglass", "a one"]
)
def test_an_article_suits_the_sound_of_the_next_word(right):
    for article in ("a", "an"):
        wrong = " ".join(article if word in ("a", "an") else word for word in right.split())
        np.testing.assert_array_equal(with_articles(ids(wrong), VOCABULARY), ids(right))


def test_regular_plurals_are_found():
    singulars = with_plurals(SearchRules(1, 3), VOCABULARY).singulars
    pairs = zip(VOCABULARY, map(VOCABULARY.__getitem__, singulars), strict=True)
    assert {a: b for a, b in pairs if a != b} == {"boxes": "box", "ponies": "pony", "owls": "owl"}


def test_a_plural_follows_neither_an_article_nor_its_singular():
    def step(time, words):
        first, second = ids("a owls and owls")[time], ids("a owl and bus")[time]
        classes = jnp.arange(len(VOCABULARY))
        return time + 1, 2.0 * (classes == first[..., None]) + (classes == second[..., None]), {}

    rules = with_plurals(SearchRules(1, 4, repeats=False), VOCABULARY)
    np.testing.assert_array_equal(
        greedy(step, jnp.zeros(1, int), rules).words[0], ids("a owl and bus")
    )
