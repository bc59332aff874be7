"""Finds a reader's best texts among those that match a pattern or appear in a lexicon.

Both searches are exact. Both can skip a separator that the constraint does not allow, and insert
one that it requires.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from cond_attention.decoding.alignment import (
    LIKELY_GUESS,
    SKIP_COST,
    UNLIKELY_GUESS,
    AlignedText,
    Aligner,
    Ends,
    LogP,
    Prefixes,
    Scores,
    character_scores,
    separators,
)
from cond_attention.decoding.patterns import automaton

States = Bool[np.ndarray, " states"]
# The successive widths of the lexicon search, in nats below the best possible score.
_MARGINS = (12, 24, 48, np.inf)
# The log-probability of a letter that the reader's vocabulary has only in the other case.
_WRONG_CASE_LOG_P = -20.0


class Constraint(Protocol):
    """A set of allowed texts that can be searched for the most probable ones."""

    def best(self, log_p: LogP, ends: Ends, count: int) -> list[AlignedText]:
        """Returns the `count` best allowed texts, best first, or fewer if fewer are possible."""


class _Hypothesis(NamedTuple):
    """A partial text in the beam search of a pattern."""

    ids: list[int]  # The characters so far.
    states: States  # The automaton's states that those characters lead to.
    prefix: Prefixes  # Their alignment scores.


class _SearchTables(NamedTuple):
    """The scores that a pattern's search precomputes for one image."""

    aligner: Aligner
    scores: Scores  # The scores of each character.
    # The best score that the rest of a text can add, from each position and state.
    best_suffix: Float[np.ndarray, "length+1 states"]


class Pattern:
    """A constraint that allows the texts that match a regular expression in full."""

    def __init__(self, pattern: str, characters: Sequence[str], length: int) -> None:
        self.characters = characters
        self.automaton = automaton(pattern, tuple(characters), length)
        self._separators = separators(characters)
        matches = self.automaton.matches
        # A separator is never inserted if some state matches both it and a letter or digit, as the
        # dot in `.{7}` does.
        shares_letter_state = matches[matches[:, ~self._separators].any(axis=1)].any(axis=0)
        guess_log_p = np.where([c.isspace() for c in characters], LIKELY_GUESS, UNLIKELY_GUESS)
        self._insertions = np.where(self._separators & ~shares_letter_state, guess_log_p, -np.inf)

    def best(self, log_p: LogP, ends: Ends, count: int) -> list[AlignedText]:
        """Returns up to `count` matching texts, best first.

        The beam search is exact, because it ranks each hypothesis by the score of its best possible
        completion, which is precomputed for every state.
        """
        matches, follows, final = self.automaton
        start = np.arange(len(final)) == 0
        final = final & (~start | (ends[0] > -np.inf))  # Skips must not leave a text empty.
        aligner, scores, best_suffix = self._search_tables(log_p, ends, final)

        def upper_bounds(hypothesis: _Hypothesis) -> Float[np.ndarray, " characters"]:
            """Returns, for each character, the best score of a text that continues with it."""
            states = follows[hypothesis.states].any(axis=0)
            prefix = hypothesis.prefix[:, None]
            suffix = best_suffix[:, states]
            # One row for reading the character at each position, and a last row for inserting it.
            context = np.vstack([prefix[:-1] + suffix[1:], (prefix + suffix).max(axis=0)])
            return (_masked_max(matches[states].T, context[:, None]) + scores.T).max(axis=0)

        def extend(hypothesis: _Hypothesis, character: int) -> _Hypothesis:
            states = follows[hypothesis.states].any(axis=0) & matches[:, character]
            prefix = aligner.extend(hypothesis.prefix, scores[character])
            return _Hypothesis([*hypothesis.ids, character], states, prefix)

        live = [_Hypothesis([], start, aligner.empty)]
        finished: list[tuple[float, list[int]]] = []
        while live:
            finished += [
                (float(aligner.finish(hypothesis.prefix)), hypothesis.ids)
                for hypothesis in live
                if final[hypothesis.states].any()
            ]
            finished = [
                finished[i] for i in _top_indices(np.array([score for score, _ in finished]), count)
            ]
            to_beat = finished[-1][0] if len(finished) == count else -np.inf
            bounds = np.concatenate(list(map(upper_bounds, live)))
            survivors = (
                divmod(i, len(scores)) for i in _top_indices(bounds, count) if bounds[i] > to_beat
            )
            live = [extend(live[parent], character) for parent, character in survivors]
        return [
            aligner.align("".join(self.characters[c] for c in ids), scores[ids])
            for _, ids in finished
        ]

    def _search_tables(self, log_p: LogP, ends: Ends, final: States) -> _SearchTables:
        """Computes the tables for one image, by dynamic programming from the last position back.

        The tables allow the pattern's own separators to be skipped or inserted only if that
        improves the best text. Otherwise `.+` would offer "NEWYORK" as an equally probable
        alternative to "NEW YORK".
        """
        matches, follows, _ = self.automaton

        def build_tables(skippable: np.ndarray, insertions: np.ndarray) -> _SearchTables:
            aligner = Aligner(log_p, ends, skippable)
            scores = character_scores(log_p, self._separators, insertions)
            # The best score of entering each state at each position, or by insertion (last row).
            entering = _masked_max(matches, scores.T[:, None])
            best_suffix = np.where(final, ends[:, None], -np.inf)
            for position, best in reversed(list(enumerate(best_suffix))):
                if position < len(log_p):
                    read = _masked_max(follows, entering[position] + best_suffix[position + 1])
                    best[:] = np.max(
                        [best, read, aligner.skips[position] + best_suffix[position + 1]], axis=0
                    )
                # Insertions use no position, so they are applied until no score improves.
                while True:
                    inserted = _masked_max(follows, entering[-1] + best)
                    if not (inserted > best).any():
                        break
                    best[:] = np.maximum(best, inserted)
            return _SearchTables(aligner, scores, best_suffix)

        strict = build_tables(
            self._separators & ~matches.any(axis=0), np.full(matches.shape[1], -np.inf)
        )
        loose = build_tables(self._separators, self._insertions)
        return (
            loose if loose.best_suffix[0, 0] > strict.best_suffix[0, 0] + SKIP_COST / 2 else strict
        )


class _TrieLevel(NamedTuple):
    """The nodes at one depth of a trie."""

    parents: Int[np.ndarray, " nodes"]  # Each node's parent, as an index into the previous level.
    letters: Int[np.ndarray, " nodes"]  # The letter that leads to each node.
    words: Int[np.ndarray, " nodes"]  # The index of the word that ends at each node, or -1.


class Lexicon:
    """A constraint that allows only the entries of a word list.

    Matching ignores case, and entries that differ only in case are spellings of one word. Entries
    that are longer than `length`, or that need a character the reader lacks, are dropped.
    """

    def __init__(self, entries: Sequence[str], characters: Sequence[str], length: int) -> None:
        letters = {c: i for i, c in enumerate(sorted({c.lower() for c in characters}))}
        self._ids = {c: i for i, c in enumerate(characters)}
        self._case_folding = np.array(
            [[c.lower() == letter for letter in letters] for c in characters]
        )
        self._separators = separators(characters)
        self._folded_separators = separators(list(letters))
        # The user spelt out each entry, so inserting one of its symbols costs the same as a space.
        self._insertions = np.where(self._folded_separators, LIKELY_GUESS, -np.inf)
        spellings: dict[tuple[int, ...], list[str]] = {}
        for entry in entries:
            word = tuple(letters.get(c.lower(), -1) for c in entry)
            if len(word) <= length and -1 not in word:
                spellings.setdefault(word, []).append(entry)
        self.entries = [entry for variants in spellings.values() for entry in variants]
        self._words = list(spellings.items())
        self._trie = _build_trie(list(spellings), len(letters))

    def best(self, log_p: LogP, ends: Ends, count: int) -> list[AlignedText]:
        """Returns up to `count` entries, best first.

        The search starts with a narrow margin, because the best words usually score close to the
        best possible score. It widens the margin until it finds enough words.
        """
        aligner = Aligner(log_p, ends, self._separators)
        # Sum the probabilities of the upper and lower case of each letter.
        folded = np.log(np.exp(log_p.clip(-700)) @ self._case_folding)
        letter_scores = character_scores(folded, self._folded_separators, self._insertions)
        for margin in _MARGINS:
            words, scores = self._words_within(margin, aligner, letter_scores)
            if len(words) >= min(count, len(self._words)):
                break
        texts = [
            text
            for i in _top_indices(scores, count)
            for text in self._spellings(words[i], aligner, letter_scores, log_p)
        ]
        # The best word stays first, even if its probability is split among several spellings.
        return (texts[:1] + sorted(texts[1:], key=lambda text: -text.log_p.sum()))[:count]

    def _words_within(
        self, margin: float, aligner: Aligner, letter_scores: Scores
    ) -> tuple[Int[np.ndarray, " found"], Float[np.ndarray, " found"]]:
        """Returns the indices and scores of words within `margin` of the best possible score."""
        # This is an upper bound on what the rest of a word can add, from each position on.
        best_suffix = aligner.ends.copy()
        for position, best_letter in reversed(list(enumerate(letter_scores.max(axis=0)[:-1]))):
            best_suffix[position] = max(
                best_suffix[position], best_letter + best_suffix[position + 1]
            )
        threshold = best_suffix[0] - margin
        words = [np.zeros(0, int)]
        scores = [np.zeros(0)]
        nodes = np.zeros(1, int)  # The search starts at the root of the trie.
        prefixes = aligner.empty[None]
        for level in self._trie:
            # Replace the nodes with their children, which lie in the ranges [first, stop).
            first, stop = np.searchsorted(level.parents, [nodes, nodes + 1])
            parent_rows = np.repeat(np.arange(len(nodes)), stop - first)
            nodes = np.arange(len(parent_rows)) + (stop - np.cumsum(stop - first))[parent_rows]
            prefixes = aligner.extend(prefixes[parent_rows], letter_scores[level.letters[nodes]])
            promising = (prefixes + best_suffix).max(axis=1) >= threshold
            nodes, prefixes = nodes[promising], prefixes[promising]
            final_scores = aligner.finish(prefixes)
            is_result = (level.words[nodes] >= 0) & (final_scores >= threshold)
            words.append(level.words[nodes[is_result]])
            scores.append(final_scores[is_result])
        return np.concatenate(words), np.concatenate(scores)

    def _spellings(
        self, word: int, aligner: Aligner, letter_scores: Scores, log_p: LogP
    ) -> list[AlignedText]:
        """Returns the aligned spellings of a word, best first.

        The word's probability is divided among them by how well their case fits the reader's
        output.
        """
        ids, spellings = self._words[word]
        _, positions, aligned_log_p = aligner.align(spellings[0], letter_scores[list(ids)])

        def spelling_log_p(spelling: str) -> float:
            pairs = zip(positions, spelling, strict=True)
            return sum(
                log_p[position, self._ids[c]] if c in self._ids else _WRONG_CASE_LOG_P
                for position, c in pairs
            )

        case_scores = np.array([spelling_log_p(spelling) for spelling in spellings])
        log_shares = case_scores - np.logaddexp.reduce(case_scores)
        return [
            AlignedText(
                spellings[i],
                positions,
                np.r_[aligned_log_p[:-1], aligned_log_p[-1] + log_shares[i]],
            )
            for i in _top_indices(log_shares, len(log_shares))
        ]


def _build_trie(words: Sequence[Sequence[int]], alphabet_size: int) -> list[_TrieLevel]:
    """Returns the levels of a trie of the words, each with its nodes sorted by parent."""
    lengths = np.array(list(map(len, words)), int)
    levels = []
    active = np.arange(len(words))  # The words that reach the current depth.
    nodes = np.zeros(len(words), int)  # The node that each of those words has reached.
    for depth in range(lengths.max(initial=0)):
        longer = lengths[active] > depth
        active = active[longer]
        next_letters = [words[i][depth] for i in active.tolist()]
        # Each distinct (parent, letter) pair, encoded as one integer, becomes a node.
        edges, nodes = np.unique(nodes[longer] * alphabet_size + next_letters, return_inverse=True)
        word_at_node = np.full(len(edges), -1)
        ends_here = lengths[active] == depth + 1
        word_at_node[nodes[ends_here]] = active[ends_here]
        levels.append(_TrieLevel(edges // alphabet_size, edges % alphabet_size, word_at_node))
    return levels


def _masked_max(mask: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Returns the maximum over the last axis where `mask` is true, or minus infinity if nowhere."""
    return np.where(mask, values, -np.inf).max(axis=-1, initial=-np.inf)


def _top_indices(scores: Float[np.ndarray, " any"], count: int) -> list[int]:
    """Returns the indices of the `count` highest scores above minus infinity, best first."""
    indices = np.argpartition(-scores, count)[:count] if count < len(scores) else range(len(scores))
    return sorted((int(i) for i in indices if scores[i] > -np.inf), key=lambda i: (-scores[i], i))
