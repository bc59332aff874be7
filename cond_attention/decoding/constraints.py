"""A reader's best texts among those that fit a pattern or a lexicon. Both searches are exact.

Both skip a separator that the constraint has no place for, and supply one that it demands.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from cond_attention.decoding.alignment import (
    LIKELY_GUESS,
    SKIP_COST,
    UNLIKELY_GUESS,
    Aligner,
    Ends,
    LogP,
    Prefixes,
    Scores,
    Text,
    character_scores,
    separators,
)
from cond_attention.decoding.patterns import automaton

States = Bool[np.ndarray, " states"]
_MARGINS = (12, 24, 48, np.inf)  # In nats below the best possible score.
_OTHER_CASE = -20.0  # The log-probability of a letter that the reader has only in its other case.


class Constraint(Protocol):
    def best(self, log_p: LogP, ends: Ends, count: int) -> list[Text]:
        """Returns the best texts first. There are fewer than `count` if fewer fit."""


class _Beam(NamedTuple):
    ids: list[int]
    states: States
    prefix: Prefixes


class _Search(NamedTuple):
    aligner: Aligner
    scores: Scores  # Of each character.
    onward: Float[np.ndarray, "length+1 states"]  # The best score that can follow from there.


class Pattern:
    def __init__(self, pattern: str, characters: Sequence[str], length: int) -> None:
        self.characters, self.automaton = characters, automaton(pattern, tuple(characters), length)
        takes, self._separators = self.automaton.takes, separators(characters)
        # Nothing is inserted where a letter or digit could stand, as for the dot in `.{7}`.
        among_letters = takes[takes[:, ~self._separators].any(axis=1)].any(axis=0)
        guesses = np.where([c.isspace() for c in characters], LIKELY_GUESS, UNLIKELY_GUESS)
        self._insertions = np.where(self._separators & ~among_letters, guesses, -np.inf)

    def best(self, log_p: LogP, ends: Ends, count: int) -> list[Text]:
        """A beam search that knows the best way on from every state, and so drops nothing good."""
        takes, follows, final = self.automaton
        start = np.arange(len(final)) == 0
        final = final & (~start | (ends[0] > -np.inf))  # Skips must not leave a text empty.
        aligner, scores, onward = self._search(log_p, ends, final)

        def bounds(beam: _Beam) -> Float[np.ndarray, " characters"]:
            """Returns the best score of a whole text that goes on with each character."""
            states = follows[beam.states].any(axis=0)
            prefix, rest = beam.prefix[:, None], onward[:, states]
            around = np.vstack([prefix[:-1] + rest[1:], (prefix + rest).max(axis=0)])
            return (_most(takes[states].T, around[:, None]) + scores.T).max(axis=0)

        def extended(beam: _Beam, character: int) -> _Beam:
            states = follows[beam.states].any(axis=0) & takes[:, character]
            prefix = aligner.extend(beam.prefix, scores[character])
            return _Beam([*beam.ids, character], states, prefix)

        beams = [_Beam([], start, aligner.empty)]
        ended: list[tuple[float, list[int]]] = []
        while beams:
            ended += [
                (float(aligner.finish(x.prefix)), x.ids) for x in beams if final[x.states].any()
            ]
            ended = [ended[i] for i in _top(np.array([score for score, _ in ended]), count)]
            to_beat = ended[-1][0] if len(ended) == count else -np.inf
            every = np.concatenate(list(map(bounds, beams)))
            kept = (divmod(i, len(scores)) for i in _top(every, count) if every[i] > to_beat)
            beams = [extended(beams[beam], character) for beam, character in kept]
        texts = (("".join(self.characters[c] for c in ids), scores[ids]) for _, ids in ended)
        return [aligner.align(*text) for text in texts]

    def _search(self, log_p: LogP, ends: Ends, final: States) -> _Search:
        """Skips or inserts the pattern's own separators only if that gives a better text.

        Otherwise `.+` would offer "NEWYORK" as an equally probable alternative to "NEW YORK".
        """
        takes, follows, _ = self.automaton

        def allowing(skippable: np.ndarray, insertions: np.ndarray) -> _Search:
            aligner = Aligner(log_p, ends, skippable)
            scores = character_scores(log_p, self._separators, insertions)
            entering = _most(takes, scores.T[:, None])
            onward = np.where(final, ends[:, None], -np.inf)
            for at, best in reversed(list(enumerate(onward))):
                if at < len(log_p):
                    read = _most(follows, entering[at] + onward[at + 1])
                    best[:] = np.max([best, read, aligner.skips[at] + onward[at + 1]], axis=0)
                while ((inserted := _most(follows, entering[-1] + best)) > best).any():
                    best[:] = np.maximum(best, inserted)
            return _Search(aligner, scores, onward)

        strict = allowing(self._separators & ~takes.any(axis=0), np.full(takes.shape[1], -np.inf))
        loose = allowing(self._separators, self._insertions)
        return loose if loose.onward[0, 0] > strict.onward[0, 0] + SKIP_COST / 2 else strict


class _Level(NamedTuple):
    """The nodes at one depth of a trie."""

    parents: Int[np.ndarray, " nodes"]
    letters: Int[np.ndarray, " nodes"]
    words: Int[np.ndarray, " nodes"]  # The word that ends at each, or -1.


class Lexicon:
    """An entry matches in any case. Entries that differ only in case are spellings of one word."""

    def __init__(self, entries: Sequence[str], characters: Sequence[str], length: int) -> None:
        letters = {c: i for i, c in enumerate(sorted({c.lower() for c in characters}))}
        self._ids = {c: i for i, c in enumerate(characters)}
        self._cases = np.array([[c.lower() == letter for letter in letters] for c in characters])
        self._separators = separators(characters)
        self._folded_separators = separators(list(letters))
        # The user spelt out each entry, so its signs are as likely to be missing as its spaces.
        self._insertions = np.where(self._folded_separators, LIKELY_GUESS, -np.inf)
        spellings: dict[tuple[int, ...], list[str]] = {}
        for entry in entries:
            word = tuple(letters.get(c.lower(), -1) for c in entry)
            if len(word) <= length and -1 not in word:
                spellings.setdefault(word, []).append(entry)
        self.entries = [entry for own in spellings.values() for entry in own]
        self._words = list(spellings.items())
        self._trie = _trie(list(spellings), len(letters))

    def best(self, log_p: LogP, ends: Ends, count: int) -> list[Text]:
        """Widens the search until it holds enough words, since the best are usually near."""
        aligner = Aligner(log_p, ends, self._separators)
        folded = np.log(np.exp(log_p.clip(-700)) @ self._cases)
        letters = character_scores(folded, self._folded_separators, self._insertions)
        for margin in _MARGINS:
            words, scores = self._within(margin, aligner, letters)
            if len(words) >= min(count, len(self._words)):
                break
        texts = [
            text
            for i in _top(scores, count)
            for text in self._spelt(words[i], aligner, letters, log_p)
        ]
        return (texts[:1] + sorted(texts[1:], key=lambda text: -text.log_p.sum()))[:count]

    def _within(
        self, margin: float, aligner: Aligner, letters: Scores
    ) -> tuple[Int[np.ndarray, " found"], Float[np.ndarray, " found"]]:
        """Returns the words that score within a margin of the best reading, with their scores."""
        onward = aligner.ends.copy()  # No prefix can gain more than this from each position on.
        for at, most in reversed(list(enumerate(letters.max(axis=0)[:-1]))):
            onward[at] = max(onward[at], most + onward[at + 1])
        floor, words, scores = onward[0] - margin, [np.zeros(0, int)], [np.zeros(0)]
        nodes, prefixes = np.zeros(1, int), aligner.empty[None]
        for level in self._trie:
            first, stop = np.searchsorted(level.parents, [nodes, nodes + 1])
            rows = np.repeat(np.arange(len(nodes)), stop - first)
            nodes = np.arange(len(rows)) + (stop - np.cumsum(stop - first))[rows]  # Their children.
            prefixes = aligner.extend(prefixes[rows], letters[level.letters[nodes]])
            promising = (prefixes + onward).max(axis=1) >= floor
            nodes, prefixes = nodes[promising], prefixes[promising]
            ended = aligner.finish(prefixes)
            found = (level.words[nodes] >= 0) & (ended >= floor)
            words.append(level.words[nodes[found]])
            scores.append(ended[found])
        return np.concatenate(words), np.concatenate(scores)

    def _spelt(self, word: int, aligner: Aligner, letters: Scores, log_p: LogP) -> list[Text]:
        """Shares a word's probability among its spellings, by how well each one's case fits."""
        ids, spellings = self._words[word]
        _, positions, steps = aligner.align(spellings[0], letters[list(ids)])

        def fit(spelling: str) -> float:
            pairs = zip(positions, spelling, strict=True)
            return sum(
                log_p[at, self._ids[c]] if c in self._ids else _OTHER_CASE for at, c in pairs
            )

        shares = (fits := np.array(list(map(fit, spellings)))) - np.logaddexp.reduce(fits)
        return [
            Text(spellings[i], positions, np.r_[steps[:-1], steps[-1] + shares[i]])
            for i in _top(shares, len(shares))
        ]


def _trie(words: Sequence[Sequence[int]], letters: int) -> list[_Level]:
    """Within a level, the nodes are sorted by their parents."""
    lengths, levels = np.array(list(map(len, words)), int), []
    going, nodes = np.arange(len(words)), np.zeros(len(words), int)
    for depth in range(lengths.max(initial=0)):
        longer = lengths[going] > depth
        going, column = going[longer], [words[i][depth] for i in going[longer].tolist()]
        edges, nodes = np.unique(nodes[longer] * letters + column, return_inverse=True)
        ending, last = np.full(len(edges), -1), lengths[going] == depth + 1
        ending[nodes[last]] = going[last]
        levels.append(_Level(edges // letters, edges % letters, ending))
    return levels


def _most(chosen: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(chosen, values, -np.inf).max(axis=-1, initial=-np.inf)


def _top(scores: Float[np.ndarray, " any"], count: int) -> list[int]:
    some = np.argpartition(-scores, count)[:count] if count < len(scores) else range(len(scores))
    return sorted((int(i) for i in some if scores[i] > -np.inf), key=lambda i: (-scores[i], i))
