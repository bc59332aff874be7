"""Aligns a text with a reader's output positions, allowing their separators to differ.

The output "MSH 861" aligns with the text MSH861 by skipping one position. The output "NEWYORK"
aligns with the text NEW YORK by inserting a separator, and "NEW-YORK" does so by replacing one. A
text's score is the log-probability of its best alignment.
"""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

LogP = Float[np.ndarray, "length characters"]
# For each number of positions used, the score that is added if the text ends there.
Ends = Float[np.ndarray, " length+1"]
# A character's log-probability at each position, followed by the score of inserting it.
Scores = Float[np.ndarray, "*characters length+1"]
# For each number of positions used, the score of a prefix's best alignment with those positions.
Prefixes = Float[np.ndarray, "*prefixes length+1"]

SKIP_COST = 1e-6  # A tie-breaker that favours the text with fewer skipped positions.
_IMPOSSIBLE = -1e4  # This is finite so that cumulative sums can be subtracted from each other.
# The log-probability of a plausible edit. Readers often miss a space, and people write one
# separator for another.
LIKELY_GUESS = np.log(0.2)
# The log-probability of inserting a symbol, such as a decimal point, to satisfy a pattern. That may
# change the meaning, so the value is low enough to get the answer rejected.
UNLIKELY_GUESS = np.log(0.005)


class AlignedText(NamedTuple):
    """A text and its best alignment with a reader's output positions."""

    text: str
    positions: list[int]  # Where each character was read, or where it was inserted.
    # The log-probability of each character, then one entry for all skips and the end together.
    log_p: Float[np.ndarray, " text+1"]


def separators(characters: Sequence[str]) -> Bool[np.ndarray, " characters"]:
    """Returns a mask of the separators: all characters except letters, accents and digits."""
    # The lower case of a letter such as "İ" is two code points.
    return np.array([unicodedata.category(c[0])[0] not in "LMN" for c in characters], bool)


def character_scores(
    log_p: LogP,
    is_separator: Bool[np.ndarray, " characters"],
    insertions: Float[np.ndarray, " characters"],
) -> Scores:
    """Returns each character's score at each position, followed by its score in `insertions`.

    A separator that may be inserted (its insertion score is finite) may also replace any separator
    that was read, at the cost of `LIKELY_GUESS`.
    """
    best_separator = log_p.max(axis=1, where=is_separator, initial=-np.inf, keepdims=True)
    replacing = np.where(insertions > -np.inf, best_separator + LIKELY_GUESS, -np.inf)
    return np.vstack([np.maximum(log_p, replacing), insertions]).T


class Aligner:
    """The Viterbi algorithm for one image, run one character of the text at a time."""

    def __init__(self, log_p: LogP, ends: Ends, skippable: Bool[np.ndarray, " characters"]) -> None:
        self.ends = ends
        self.skips = log_p.max(axis=1, where=skippable, initial=_IMPOSSIBLE) - SKIP_COST
        self.empty: Prefixes = np.r_[0, self.skips.cumsum()]  # The empty prefix only skips.

    def extend(self, prefixes: Prefixes, character: Scores) -> Prefixes:
        """Returns the prefix scores after appending a character and then any number of skips."""
        # The character is either inserted, which uses no position, or read at a position.
        extended = prefixes + character[..., -1:]
        skipped = self.empty[1:]  # The cumulative score of skipping positions.
        read = np.maximum.accumulate((prefixes + character)[..., :-1] - skipped, axis=-1) + skipped
        extended[..., 1:] = np.maximum(extended[..., 1:], read)
        return extended

    def finish(self, prefixes: Prefixes) -> Float[np.ndarray, "*prefixes"]:
        """Returns the score of each prefix as a whole text."""
        return (prefixes + self.ends).max(axis=-1)

    def align(self, text: str, characters: Scores) -> AlignedText:
        """Returns the best alignment of a text, given the scores of each of its characters."""
        prefixes = [self.empty]
        for character in characters:
            prefixes.append(self.extend(prefixes[-1], character))
        used = int((prefixes[-1] + self.ends).argmax())  # The number of positions used.
        positions = []
        log_p = []
        for prefix, character in zip(prefixes[-2::-1], characters[::-1], strict=True):
            read = (prefix + character)[:used] + self.empty[used] - self.empty[1 : used + 1]
            # The last candidate, at index `used`, stands for inserting the character.
            used_before = int(np.r_[read, prefix[used] + character[-1]].argmax())
            positions.append(min(used_before, len(self.skips) - 1))
            log_p.append(character[used_before if used_before < used else -1])
            used = used_before
        skips_and_end = self.finish(prefixes[-1]) - sum(log_p)
        return AlignedText(text, positions[::-1], np.r_[log_p[::-1], skips_and_end])
