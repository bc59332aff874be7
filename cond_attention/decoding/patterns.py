r"""Compiles a regular expression into an automaton over a reader's characters (Glushkov 1961).

The automaton is built from Python's own regex parser rather than with an automaton library. When
tested, those libraries (interegular, greenery, automata-lib and pyformlang) treated \w and \d as
ASCII only, and refused or mishandled anchors and inline flags.
"""

import functools
import re
from collections.abc import Sequence
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple, cast

import numpy as np
from jaxtyping import Bool

from cond_attention.errors import InputError

MAX_PARTS = 1000  # The limit on a pattern's parsed items, with its repeats written out.
_CHARACTER_OPCODES = {"LITERAL", "NOT_LITERAL", "ANY", "IN"}
_START_ANCHORS = {"AT_BEGINNING", "AT_BEGINNING_STRING"}
_END_ANCHORS = {"AT_END", "AT_END_STRING"}


class Automaton(NamedTuple):
    """A nondeterministic finite automaton in which every transition consumes one character.

    State 0 is the start. Every other state stands for one literal or character class in the
    expression, and is entered by a character that matches it.
    """

    matches: Bool[np.ndarray, "states characters"]  # The characters that can enter each state.
    follows: Bool[np.ndarray, "states states"]  # The allowed transitions, indexed by (from, to).
    final: Bool[np.ndarray, " states"]  # The accepting states.


class _Fragment(NamedTuple):
    """The part of an automaton that stands for one subexpression."""

    optional: bool = True  # Whether it matches the empty string.
    first: frozenset[int] = frozenset()  # The states in which a match can begin.
    last: frozenset[int] = frozenset()  # The states in which a match can end.


@functools.lru_cache(16)
def automaton(pattern: str, characters: tuple[str, ...], length: int) -> Automaton:
    """Returns an automaton that matches `pattern` against whole texts.

    The automaton is only valid for texts of up to `length` characters.
    """
    builder = _Builder(characters, length)
    try:
        tree = _parser.parse(pattern)
        root = builder.sequence(tree, tree.state.flags, at_start=True, at_end=True)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(
            f"The pattern is not a regular expression that can be used: {error}."
        ) from None
    count = len(builder.matches)
    builder.follows[0, list(root.first)] = True
    final_states = [*root.last, 0] if root.optional else list(root.last)
    final = np.isin(range(count), final_states)
    return Automaton(np.array(builder.matches, bool), builder.follows[:count, :count].copy(), final)


def matching_texts(pattern: str, texts: Sequence[str]) -> list[str]:
    """Returns the texts that match the pattern in full.

    Unlike `re`, this never backtracks, and so takes only one step per character.
    """
    characters = tuple(sorted(set().union(*texts)))
    matches, follows, final = automaton(pattern, characters, max(map(len, texts), default=0))

    @functools.cache
    def step(states: tuple[int, ...], character: str) -> tuple[int, ...]:
        reached = follows[list(states)].any(axis=0) & matches[:, characters.index(character)]
        return tuple(np.flatnonzero(reached).tolist())

    final_states = set(np.flatnonzero(final).tolist())
    start = cast(tuple[int, ...], (0,))
    return [
        text for text in texts if final_states.intersection(functools.reduce(step, text, start))
    ]


class _Builder:
    """Builds an automaton's states and transitions by walking the parse tree from `re`."""

    def __init__(self, characters: Sequence[str], length: int) -> None:
        self.characters = characters
        self.length = length
        self.parts = 0
        self.matches = [[False] * len(characters)]
        self.follows = np.zeros((MAX_PARTS + 1, MAX_PARTS + 1), bool)

    def sequence(self, items: Any, flags: int, at_start: bool, at_end: bool) -> _Fragment:
        """Adds a sequence of parsed items to the automaton, and returns its fragment.

        `at_start` and `at_end` say whether the sequence begins and ends the whole expression.
        Anchors are allowed only there.
        """
        fragments = [
            self._item(kind, value, flags, at_start and i == 0, at_end and i == len(items) - 1)
            for i, (kind, value) in enumerate(items)
        ]
        return functools.reduce(self._concatenate, fragments, _Fragment())

    def _item(self, kind: Any, value: Any, flags: int, at_start: bool, at_end: bool) -> _Fragment:
        """Adds one parsed item, with the opcode `kind`, and returns its fragment."""
        self.parts += 1
        if self.parts > MAX_PARTS:
            raise InputError(
                f"The pattern is too large: with its repeats written out it has over {MAX_PARTS} "
                "parts. Shorten it, or list the texts in a lexicon."
            )
        if kind.name in _CHARACTER_OPCODES:
            regex = _compiler.compile(_parser.SubPattern(_parser.State(), [(kind, value)]), flags)
            self.matches.append([bool(regex.fullmatch(c)) for c in self.characters])
            new_state = frozenset({len(self.matches) - 1})
            return _Fragment(optional=False, first=new_state, last=new_state)
        if kind.name == "SUBPATTERN":
            _, added, removed, items = value
            return self.sequence(
                items, _compiler._combine_flags(flags, added, removed), at_start, at_end
            )
        if kind.name == "BRANCH":
            optional, first, last = zip(
                *(self.sequence(branch, flags, at_start, at_end) for branch in value[1]),
                strict=True,
            )
            return _Fragment(any(optional), frozenset().union(*first), frozenset().union(*last))
        if kind.name in ("MAX_REPEAT", "MIN_REPEAT"):
            return self._repeat(value[0], value[1], value[2], flags)
        if kind.name == "AT" and (
            (at_start and value.name in _START_ANCHORS) or (at_end and value.name in _END_ANCHORS)
        ):
            return _Fragment()
        raise InputError(
            "A pattern takes characters, classes, groups, | and repeats, and ^ and $ at its ends; "
            "write it without look-arounds, back-references, \\b and possessive repeats."
        )

    def _repeat(self, min_count: int, max_count: int, items: Any, flags: int) -> _Fragment:
        """Adds a repeat by writing out copies of its items, and returns its fragment.

        No text is longer than `self.length`, so a maximum of at least that is treated as unbounded.
        """
        min_count = min(min_count, self.length + 1)
        unbounded = max_count >= self.length
        copies = [
            self.sequence(items, flags, at_start=False, at_end=False)
            for _ in range(max(min_count, 1) if unbounded else max_count)
        ]
        if unbounded:
            self._concatenate(copies[-1], copies[-1])  # The last copy loops back to itself.
        copies[min_count:] = [copy._replace(optional=True) for copy in copies[min_count:]]
        return functools.reduce(self._concatenate, copies, _Fragment())

    def _concatenate(self, a: _Fragment, b: _Fragment) -> _Fragment:
        """Adds the transitions from `a` to `b`, and returns the fragment for `a` then `b`."""
        self.follows[np.ix_(list(a.last), list(b.first))] = True
        first = a.first | b.first if a.optional else a.first
        last = a.last | b.last if b.optional else b.last
        return _Fragment(a.optional and b.optional, first, last)
