"""CIDEr-D of a few captions at a time, with the rarity of n-grams fixed by the training set."""

import math
from collections import Counter
from collections.abc import Sequence

from cond_attention.captioning.metrics.ngrams import References, Sentence

Gram = tuple[str, ...]


def _grams(sentence: Sentence) -> Counter[Gram]:
    spans = ((start, n) for n in range(1, 5) for start in range(len(sentence) - n + 1))
    return Counter(tuple(sentence[start : start + n]) for start, n in spans)


class CiderReward:
    def __init__(self, references: References) -> None:
        self._references = references
        self._images = Counter(
            gram for image in references for gram in set().union(*map(_grams, image))
        )

    def __call__(self, image: int, captions: Sequence[Sentence]) -> list[float]:
        theirs = [(len(words), self._weighted(words)) for words in self._references[image]]
        rewards = []
        for caption in captions:
            ours, total = self._weighted(caption), 0.0
            for length, reference in theirs:
                pairs = ((ours[gram], reference[gram]) for gram in ours if gram in reference)
                shared = sum(min(a, b) * b / (norm * other) for (a, norm), (b, other) in pairs)
                total += shared * math.exp(-((len(caption) - length) ** 2) / (2 * 6.0**2))
            rewards.append(10 * total / 4 / len(theirs))
        return rewards

    def _weighted(self, sentence: Sentence) -> dict[Gram, tuple[float, float]]:
        """Each n-gram's weight, and the norm of the weights of its length."""
        weights = {
            gram: count * math.log(len(self._references) / self._images.get(gram, 1))
            for gram, count in _grams(sentence).items()
        }
        squares = [0.0] * 5
        for gram, weight in weights.items():
            squares[len(gram)] += weight**2
        return {gram: (w, squares[len(gram)] ** 0.5) for gram, w in weights.items() if w}
