"""Aligns a text with a reader's positions, where the two may differ in their separators.

"MSH 861" is a reading of the text MSH861, with one position skipped. "NEWYORK" is a reading of the
text NEW YORK, with one separator inserted, and so is "NEW-YORK", with one replaced. A text scores
as its most probable reading does.
"""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

LogP = Float[np.ndarray, "length characters"]
Ends = Float[np.ndarray, " length+1"]  # For each length, what ending there adds to a score.
# A character's log-probability at each position, and last the score of inserting it.
Scores = Float[np.ndarray, "*characters length+1"]
# For each number of positions, the score of the best reading of a prefix that uses that many.
Prefixes = Float[np.ndarray, "*prefixes length+1"]

SKIP_COST = 1e-6  # Of two texts with the same reading, the one that skips less comes first.
_IMPOSSIBLE = -1e4  # It is finite, so that running sums can be subtracted.
# Readers often miss a space, and people write one separator for another. A sign where the image has
# nothing, such as a decimal point, may change the meaning, so it gets a pattern's answer rejected.
LIKELY_GUESS, UNLIKELY_GUESS = np.log(0.2), np.log(0.005)


class Text(NamedTuple):
    text: str
    positions: list[int]  # Where each character was read, or where it was inserted.
    log_p: Float[np.ndarray, " text+1"]  # Of each character, then of all skips and the end.


def separators(characters: Sequence[str]) -> Bool[np.ndarray, " characters"]:
    """Marks spaces, punctuation and signs: all but letters, their accents, and digits."""
    return np.array([unicodedata.category(c)[0] not in "LMN" for c in characters], bool)


def character_scores(
    log_p: LogP,
    is_separator: Bool[np.ndarray, " characters"],
    insertions: Float[np.ndarray, " characters"],
) -> Scores:
    """A separator that may be inserted may also replace any separator that was read."""
    read = log_p.max(axis=1, where=is_separator, initial=-np.inf, keepdims=True)
    replacing = np.where(insertions > -np.inf, read + LIKELY_GUESS, -np.inf)
    return np.vstack([np.maximum(log_p, replacing), insertions]).T


class Aligner:
    """The Viterbi algorithm for one image, one character of the text at a time."""

    def __init__(self, log_p: LogP, ends: Ends, skippable: Bool[np.ndarray, " characters"]) -> None:
        self.ends = ends
        self.skips = log_p.max(axis=1, where=skippable, initial=_IMPOSSIBLE) - SKIP_COST
        self.empty: Prefixes = np.r_[0, self.skips.cumsum()]

    def extend(self, prefixes: Prefixes, character: Scores) -> Prefixes:
        """Appends a character, and then any number of skips."""
        extended, skipped = prefixes + character[..., -1:], self.empty[1:]
        read = np.maximum.accumulate((prefixes + character)[..., :-1] - skipped, axis=-1) + skipped
        extended[..., 1:] = np.maximum(extended[..., 1:], read)
        return extended

    def finish(self, prefixes: Prefixes) -> Float[np.ndarray, "*prefixes"]:
        """Returns the score of each prefix as a whole text."""
        return (prefixes + self.ends).max(axis=-1)

    def align(self, text: str, characters: Scores) -> Text:
        """Traces back the best reading of one text."""
        prefixes = [self.empty]
        for character in characters:
            prefixes.append(self.extend(prefixes[-1], character))
        used, positions, log_p = int((prefixes[-1] + self.ends).argmax()), [], []
        for prefix, character in zip(prefixes[-2::-1], characters[::-1], strict=True):
            read = (prefix + character)[:used] + self.empty[used] - self.empty[1 : used + 1]
            before = int(np.r_[read, prefix[used] + character[-1]].argmax())
            positions.append(min(before, len(self.skips) - 1))
            log_p.append(character[before if before < used else -1])
            used = before
        rest = self.finish(prefixes[-1]) - sum(log_p)
        return Text(text, positions[::-1], np.r_[log_p[::-1], rest])
