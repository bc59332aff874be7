"""A regular expression as an automaton over a reader's characters (Glushkov 1961)."""

import functools
import re
from collections.abc import Sequence
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple, cast

import numpy as np
from jaxtyping import Bool

from cond_attention.errors import InputError

MOST_PARTS = 1000
_LETTERS = {"LITERAL", "NOT_LITERAL", "ANY", "IN"}
_STARTS, _ENDS = {"AT_BEGINNING", "AT_BEGINNING_STRING"}, {"AT_END", "AT_END_STRING"}


class Automaton(NamedTuple):
    """State 0 is the start. Each other is one place in the expression, entered by a character."""

    takes: Bool[np.ndarray, "states characters"]
    follows: Bool[np.ndarray, "states states"]  # From, to.
    final: Bool[np.ndarray, " states"]


class _Part(NamedTuple):
    optional: bool = True
    first: frozenset[int] = frozenset()
    last: frozenset[int] = frozenset()


@functools.lru_cache(16)
def automaton(pattern: str, characters: tuple[str, ...], length: int) -> Automaton:
    """For whole texts of up to `length` characters."""
    builder = _Builder(characters, length)
    try:
        tree = _parser.parse(pattern)
        whole = builder.sequence(tree, tree.state.flags, True, True)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(
            f"The pattern is not a regular expression that can be used: {error}."
        ) from None
    count = len(builder.takes)
    builder.follows[0, list(whole.first)] = True
    final = np.isin(range(count), [*whole.last, *[0] * whole.optional])
    return Automaton(np.array(builder.takes, bool), builder.follows[:count, :count].copy(), final)


def fitting(pattern: str, texts: Sequence[str]) -> list[str]:
    """Those that match whole. Unlike `re`, it takes no more than a step a character."""
    characters = tuple(sorted(set().union(*texts)))
    takes, follows, final = automaton(pattern, characters, max(map(len, texts), default=0))

    @functools.cache
    def step(states: tuple[int, ...], character: str) -> tuple[int, ...]:
        reached = follows[list(states)].any(axis=0) & takes[:, characters.index(character)]
        return tuple(np.flatnonzero(reached).tolist())

    ends, start = set(np.flatnonzero(final).tolist()), cast(tuple[int, ...], (0,))
    return [text for text in texts if ends.intersection(functools.reduce(step, text, start))]


class _Builder:
    def __init__(self, characters: Sequence[str], length: int) -> None:
        self.characters, self.length, self.parts = characters, length, 0
        self.takes = [[False] * len(characters)]
        self.follows = np.zeros((MOST_PARTS + 1, MOST_PARTS + 1), bool)

    def sequence(self, items: Any, flags: int, opens: bool, closes: bool) -> _Part:
        """`opens` and `closes` say whether it is at the start and at the end of the expression."""
        parts = [
            self._item(kind, value, flags, opens and i == 0, closes and i == len(items) - 1)
            for i, (kind, value) in enumerate(items)
        ]
        return functools.reduce(self._joined, parts, _Part())

    def _item(self, kind: Any, value: Any, flags: int, opens: bool, closes: bool) -> _Part:
        self.parts += 1
        if self.parts > MOST_PARTS:
            raise InputError(
                f"The pattern is too large: with its repeats written out it has over {MOST_PARTS} "
                "parts. Shorten it, or list the texts in a lexicon."
            )
        if kind.name in _LETTERS:
            letter = _compiler.compile(_parser.SubPattern(_parser.State(), [(kind, value)]), flags)
            self.takes.append([bool(letter.fullmatch(c)) for c in self.characters])
            return _Part(False, *[frozenset({len(self.takes) - 1})] * 2)
        if kind.name == "SUBPATTERN":
            _, added, removed, items = value
            return self.sequence(
                items, _compiler._combine_flags(flags, added, removed), opens, closes
            )
        if kind.name == "BRANCH":
            optional, first, last = zip(
                *(self.sequence(x, flags, opens, closes) for x in value[1]), strict=True
            )
            return _Part(any(optional), frozenset().union(*first), frozenset().union(*last))
        if kind.name in ("MAX_REPEAT", "MIN_REPEAT"):
            return self._repeated(value[0], value[1], value[2], flags)
        if kind.name == "AT" and (
            (opens and value.name in _STARTS) or (closes and value.name in _ENDS)
        ):
            return _Part()
        raise InputError(
            "A pattern takes characters, classes, groups, | and repeats, and ^ and $ at its ends; "
            "write it without look-arounds, back-references, \\b and possessive repeats."
        )

    def _repeated(self, least: int, most: int, items: Any, flags: int) -> _Part:
        """No text is longer than `length`, so more repeats than that are as good as any number."""
        least, endless = min(least, self.length + 1), most >= self.length
        copies = [
            self.sequence(items, flags, False, False)
            for _ in range(max(least, 1) if endless else most)
        ]
        if endless:
            self._joined(copies[-1], copies[-1])
        copies[least:] = [copy._replace(optional=True) for copy in copies[least:]]
        return functools.reduce(self._joined, copies, _Part())

    def _joined(self, a: _Part, b: _Part) -> _Part:
        self.follows[np.ix_(list(a.last), list(b.first))] = True
        first, last = (
            a.first | b.first if a.optional else a.first,
            a.last | b.last if b.optional else b.last,
        )
        return _Part(a.optional and b.optional, first, last)
