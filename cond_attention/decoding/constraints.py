"""A reader's best texts among those that fit a pattern or a lexicon. Both searches are exact."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from cond_attention.decoding.patterns import automaton

LogP = Float[np.ndarray, "length characters"]
Ends = Float[np.ndarray, " length+1"]  # For each length, what ending there adds to a text's score.


class Text(NamedTuple):
    text: str
    log_p: Float[np.ndarray, " text"]


class Constraint(Protocol):
    def best(self, log_p: LogP, ends: Ends, count: int) -> list[Text]:
        """The best first. There are fewer if fewer fit."""


class Pattern:
    def __init__(self, pattern: str, characters: Sequence[str], length: int) -> None:
        self.characters, self.automaton = characters, automaton(pattern, tuple(characters), length)

    def best(self, log_p: LogP, ends: Ends, count: int) -> list[Text]:
        """A beam search that knows the best way on from every state, and so drops nothing good."""
        takes, follows, final = self.automaton
        onward = [np.where(final, ends[-1], -np.inf)]
        for row, end in zip(log_p[::-1], ends[-2::-1], strict=True):
            entered = _most(takes, row) + onward[0]
            onward.insert(0, np.maximum(_most(follows, entered), np.where(final, end, -np.inf)))

        beam: list[tuple[float, list[int], np.ndarray]] = [(0.0, [], np.arange(len(final)) == 0)]
        ended = []
        for place, end in enumerate(ends):
            ended += [(score + end, ids) for score, ids, states in beam if final[states].any()]
            if place == len(log_p) or not beam:
                break
            # For each of the beam and each character, the states that it leads to.
            reached = np.array([follows[states].any(axis=0) & takes.T for *_, states in beam])
            scores = np.array([score for score, *_ in beam])[:, None] + log_p[place]
            bounds = scores + _most(reached, onward[place + 1])
            kept = (divmod(i, log_p.shape[1]) for i in _top(bounds.ravel(), count))
            beam = [(scores[b, c], [*beam[b][1], c], reached[b, c]) for b, c in kept]
        chosen = (ended[i][1] for i in _top(np.array([score for score, _ in ended]), count))
        return [
            Text("".join(self.characters[c] for c in ids), log_p[range(len(ids)), ids])
            for ids in chosen
        ]


class Lexicon:
    """An entry matches in either case, unless the lexicon also spells it in another."""

    def __init__(self, entries: Sequence[str], characters: Sequence[str], length: int) -> None:
        from scipy.sparse import csr_array

        letters = sorted({c.lower() for c in characters})
        exact = {c: i for i, c in enumerate(characters)}
        either = {c: len(exact) + i for i, c in enumerate(letters)}
        self._cases = np.array([[c.lower() == letter for letter in letters] for c in characters])
        self._width, spellings = len(exact) + len(either), Counter(map(str.lower, entries))
        self.entries, columns, starts = [], [], [0]
        for entry in entries:
            ids = list(map(exact.get, entry))
            if spellings[entry.lower()] == 1 or None in ids:
                ids = [either.get(c.lower()) for c in entry]
            if len(ids) <= length and None not in ids:
                self.entries.append(entry)
                columns += ids
                starts.append(len(columns))
        self._lengths = np.diff(starts)
        places = np.arange(len(columns)) - np.repeat(starts[:-1], self._lengths)
        cells = np.ones(len(columns)), places * self._width + np.array(columns, int), starts
        self._spelling = csr_array(cells, shape=(len(self.entries), length * self._width))

    def best(self, log_p: LogP, ends: Ends, count: int) -> list[Text]:
        folded = np.log(np.exp(log_p.clip(-700)) @ self._cases)
        cells, spelling = np.hstack([log_p, folded]).ravel(), self._spelling
        return [
            Text(self.entries[i], cells[spelling.indices[slice(*spelling.indptr[i : i + 2])]])
            for i in _top(spelling @ cells + ends[self._lengths], count)
        ]


def _most(chosen: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(chosen, values, -np.inf).max(axis=-1)


def _top(scores: Float[np.ndarray, " any"], count: int) -> list[int]:
    some = np.argpartition(-scores, count)[:count] if count < len(scores) else range(len(scores))
    return sorted((int(i) for i in some if scores[i] > -np.inf), key=lambda i: (-scores[i], i))
