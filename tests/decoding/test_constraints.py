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


def dash_cost(read, text, chance):
    """The least that it costs to skip and insert dashes so that a reading gives the text."""
    if read.replace("-", "") != text.replace("-", ""):
        return -np.inf
    runs = zip(*(map(len, re.split("[^-]", x)) for x in (read, text)), strict=True)
    return sum(max(wanted - seen, 0) for seen, wanted in runs) * np.log(chance)


def best_reading(text, log_p, stops, empty, inserts=True, chance=0.005):
    costs = ((read, dash_cost(read, text, chance)) for read in TEXTS[not empty :])
    return max(
        (
            score(x, log_p, stops) + cost
            for x, cost in costs
            if (inserts or not cost) and cost > -99
        ),
        default=-np.inf,
    )


@seeded
@given(patterns, st.integers(0, 99), st.booleans(), st.booleans(), st.integers(1, 7))
def test_a_pattern_s_best_texts_are_those_of_exhaustive_search(pattern, seed, stops, empty, count):
    log_p = reading(seed)
    fitting = [text for text in TEXTS if re.fullmatch(pattern, text) and (text or empty)]
    assert patterns_module.matching_texts(pattern, TEXTS[not empty :]) == fitting
    found = search(Pattern(pattern, CHARACTERS, LENGTH), log_p, count, stops, empty)
    scores = [x.log_p.sum() for x in found]
    assert len({x.text for x in found}) == len(found) >= min(count, len(fitting))
    assert scores == sorted(scores, reverse=True)
    # Each text is at least as good as the plain text of its rank, and has a reading that good.
    plain = sorted((score(text, log_p, stops) for text in fitting), reverse=True)
    assert all(ours > theirs - 1e-4 for ours, theirs in zip(scores, plain, strict=False))
    for (text, *_), ours in zip(found, scores, strict=True):
        assert len(text) > LENGTH or re.fullmatch(pattern, text)
        assert ours < best_reading(text, log_p, stops, empty) + 1e-4


@pytest.mark.parametrize(
    ("pattern", "inserts"),
    [(r"\w{2}", False), (r"\w*", False), (".{2}", False), (r"\w-\w", True), (r"a-?\d|b--", True)],
)
@pytest.mark.parametrize("seed", range(6))
def test_skipping_and_inserting_separators_is_exact(pattern, inserts, seed):
    log_p, (stops, empty) = reading(seed), divmod(seed % 4, 2)
    fitting = [text for text in TEXTS[not empty :] if re.fullmatch(pattern, text)]
    wanted = sorted((best_reading(x, log_p, stops, empty, inserts) for x in fitting), reverse=True)
    # Alternatives that only drop a separator for which the pattern has a place are left out.
    count = 5 if r"\w{" in pattern or "*" in pattern else 1
    found = search(Pattern(pattern, CHARACTERS, LENGTH), log_p, count, stops, empty)
    assert [x.log_p.sum() for x in found] == pytest.approx(wanted[:count], abs=1e-4)


@seeded
@given(patterns, st.integers(0, 99), st.booleans())
def test_a_reading_that_fits_is_never_changed(pattern, seed, stops):
    free = max(TEXTS, key=lambda text: score(text, reading(seed), stops))
    [found] = search(Pattern(f"{pattern}|{free}", CHARACTERS, LENGTH), reading(seed), 1, stops)
    assert (found.text, found.positions) == (free, list(range(len(free))))


@pytest.mark.parametrize("seed", range(20))
def test_replacing_one_separator_by_another_is_exact(seed):
    def chance(read, text, missing):
        """Returns the best product of costs that turns a reading into the text."""
        ways = [float(read == text == "")]
        if read[:1] in ("-", " "):
            ways.append(chance(read[1:], text, missing))
        if text[:1] in missing:
            ways.append(missing[text[0]] * chance(read, text[1:], missing))
        if read and text and (read[0] == text[0] or {read[0], text[0]} == {"-", " "}):
            ways.append((1 if read[0] == text[0] else 0.2) * chance(read[1:], text[1:], missing))
        return max(ways)

    log_p, texts = reading(seed), ["b-1", "1 b", "b 1-"]
    for constraint, missing in (
        (Pattern("|".join(texts), "a b1-", LENGTH), {"-": 0.005, " ": 0.2}),
        (Lexicon(texts, "a b1-", LENGTH), {"-": 0.2, " ": 0.2}),
    ):
        wanted = max(
            (np.exp(score(read, log_p, True)) * chance(read.replace("A", " "), text, missing), text)
            for read in TEXTS
            for text in texts
        )
        [found] = search(constraint, log_p, 1)
        assert (np.exp(found.log_p.sum()), found.text) == (
            pytest.approx(wanted[0], 1e-4),
            wanted[1],
        )


def certain(text):
    ids = [*map(CHARACTERS.index, text), *[5] * (LENGTH - len(text))]
    return log_softmax(12 * np.eye(6)[ids], axis=1)


def test_a_separator_that_has_a_place_is_kept_and_gives_no_equal_alternative():
    for pattern in (".+", r"\w-?\w", r"[\w-]{1,4}"):
        first, second = search(Pattern(pattern, CHARACTERS, LENGTH), certain("a-1"), 2)
        assert (first.text, second.log_p.sum() < -10) == ("a-1", True)
    [found] = search(Pattern(".{2}", CHARACTERS, LENGTH), certain("-a-1"), 1)
    assert (found.text, found.positions) == ("a1", [1, 3])


def test_a_pattern_that_would_make_re_backtrack_for_hours_filters_a_lexicon():
    assert patterns_module.matching_texts("((a*)*)*b", ["a" * 60, "aab"]) == ["aab"]


@seeded
@given(st.sets(st.text("b1-z", min_size=1, max_size=5)), st.integers(0, 99), st.booleans())
def test_a_lexicon_s_best_texts_are_those_of_exhaustive_search(entries, seed, stops):
    log_p = log_softmax(reading(seed) * (1 + seed % 9), axis=1)  # Some need the widest margin.
    scores = {x: best_reading(x, log_p, stops, True, chance=0.2) for x in entries & set(TEXTS)}
    found = search(Lexicon(sorted(entries), CHARACTERS, LENGTH), log_p, 3, stops)
    wanted = pytest.approx(sorted(scores.values(), reverse=True)[:3], abs=1e-4)
    assert [x.log_p.sum() for x in found] == wanted
    assert [scores[x.text] for x in found] == wanted


def test_an_entry_matches_in_any_case_and_its_spellings_share_its_probability():
    p = np.exp(log_p := certain("Ab") / 4)

    def chances(*entries):
        found = search(Lexicon(entries, CHARACTERS, LENGTH), log_p, 5)
        return {x.text: pytest.approx(np.exp(x.log_p.sum())) for x in found}

    rest = p[1, 2] * p[2, -1]
    assert chances("aB") == {"aB": (p[0, 0] + p[0, 1]) * rest}
    assert chances("ab", "Ab") == {"ab": p[0, 0] * rest, "Ab": p[0, 1] * rest}
    assert next(iter(chances("1b", "ab", "aB"))) == "ab"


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
