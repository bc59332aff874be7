"""Patterns and lexicons, against every text that a small reader could give."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax

from cond_attention.decoding import patterns as patterns_module
from cond_attention.decoding.constraints import Lexicon, Pattern
from cond_attention.decoding.positions import end_scores, most_probable
from cond_attention.errors import InputError

CHARACTERS, LENGTH = "aAb1-", 4
TEXTS = ["".join(x) for n in range(LENGTH + 1) for x in itertools.product(CHARACTERS, repeat=n)]
seeded = settings(max_examples=80, derandomize=True, deadline=None, database=None)
patterns = st.recursive(
    st.sampled_from(["a", "b", "A", "1", "-", "z", ".", r"\d", r"\w", "[^a1]", "[a-z]", ""]),
    lambda inner: (
        st.builds("{}{}".format, inner, inner)
        | st.builds("({}|{})".format, inner, inner)
        | st.builds("(?i:{})".format, inner)
        | st.builds(
            "({}){}".format,
            inner,
            st.sampled_from(["*", "+", "?", "*?", "{2}", "{0}", "{1,3}", "{2,}", "{5}", "{3,9}"]),
        )
    ),
    max_leaves=5,
)


def reading(seed):
    return log_softmax(2 * np.random.default_rng(seed).normal(size=(LENGTH, 6)), axis=1)


def score(text, log_p, stops):
    blanks = log_p[len(text) :, -1]
    own = sum(log_p[place, CHARACTERS.index(c)] for place, c in enumerate(text))
    return own + blanks[: 1 if stops else None].sum()


def search(constraint, log_p, count, stops=True, empty=True):
    return constraint.best(log_p[:, :-1], end_scores(log_p[:, -1], stops, empty), count)


@seeded
@given(patterns, st.integers(0, 99), st.booleans(), st.booleans(), st.integers(1, 7))
def test_a_pattern_s_best_texts_are_those_of_exhaustive_search(pattern, seed, stops, empty, count):
    log_p = reading(seed)
    fitting = [text for text in TEXTS if re.fullmatch(pattern, text) and (text or empty)]
    wanted = sorted(fitting, key=lambda text: -score(text, log_p, stops))[:count]
    found = search(Pattern(pattern, CHARACTERS, LENGTH), log_p, count, stops, empty)
    assert [x.text for x in found] == wanted
    assert patterns_module.fitting(pattern, TEXTS[not empty :]) == fitting


def test_a_pattern_that_would_make_re_backtrack_for_hours_filters_a_lexicon():
    assert patterns_module.fitting("((a*)*)*b", ["a" * 60, "aab"]) == ["aab"]


@seeded
@given(st.sets(st.text("b1-z", min_size=1, max_size=5)), st.integers(0, 99), st.booleans())
def test_a_lexicon_s_best_texts_are_those_of_exhaustive_search(entries, seed, stops):
    log_p = reading(seed)
    wanted = sorted(entries & set(TEXTS), key=lambda text: -score(text, log_p, stops))[:3]
    found = search(Lexicon(sorted(entries), CHARACTERS, LENGTH), log_p, 3, stops)
    assert [x.text for x in found] == wanted


def test_an_entry_matches_in_either_case_unless_both_are_listed():
    p = np.exp(log_p := reading(0))

    def chances(*entries):
        found = search(Lexicon(entries, CHARACTERS, LENGTH), log_p, 5)
        return {text: pytest.approx(np.exp(own)) for text, own in found}

    assert chances("aB") == {"aB": [p[0, 0] + p[0, 1], p[1, 2]]}
    assert chances("ab", "Ab") == {"ab": [p[0, 0], p[1, 2]], "Ab": [p[0, 1], p[1, 2]]}


@pytest.mark.parametrize(("stops", "empty"), list(itertools.product([False, True], repeat=2)))
def test_the_device_s_best_text_is_that_of_exhaustive_search(stops, empty):
    every = np.array([reading(seed) for seed in range(30)])
    every[:10, :, -1] += 3
    for log_p, ids in zip(every, most_probable(every, stops, empty)[0].tolist(), strict=True):
        log_p = log_softmax(log_p, axis=1)
        wanted = max(TEXTS[not empty :], key=lambda text: score(text, log_p, stops))
        assert "".join(CHARACTERS[i] for i in ids if i < 5) == wanted


@pytest.mark.parametrize("pattern", ["^a+$", r"\Aa+\Z", "^a$|^a{2,}$", "(?i)(?-i:a)+", "(?x) a +"])
def test_anchors_and_flags(pattern):
    found = search(Pattern(pattern, CHARACTERS, LENGTH), reading(0), 9)
    assert sorted(x.text for x in found) == ["a", "aa", "aaa", "aaaa"]


def test_a_pattern_whose_deterministic_automaton_is_huge_is_searched():
    log_p = np.log(np.tile([0.2, 0.7, 0.1], (25, 1)))
    [found] = search(Pattern("[ab]*a[ab]{23}", "ab", 25), log_p, 1)
    assert found.text == "ba" + "b" * 23


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("[a", "not a regular expression"),
        ("a{99999999999999999999}", "not a regular expression"),
        ("(" * 5000 + ")" * 5000, "not a regular expression"),
        ("((((((a|b){3}){3}){3}){3}){3}){3}", "too large"),
        ("((((((){9}){9}){9}){9}){9}){9}", "too large"),
        (r"(a)\1", "back-references"),
        ("(?!a).", "look-arounds"),
        ("a^b", "at its ends"),
    ],
    ids=range(8),
)
def test_patterns_that_are_refused(pattern, message):
    with pytest.raises(InputError, match=message):
        Pattern(pattern, CHARACTERS, LENGTH)
