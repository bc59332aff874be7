"""CIDEr-D as a training reward, with document frequencies fixed by the training set."""

import math
from collections import Counter
from collections.abc import Sequence

from cond_attention.captioning.metrics.ngrams import References, Sentence

Ngram = tuple[str, ...]


def _count_ngrams(sentence: Sentence) -> Counter[Ngram]:
    """Counts the sentence's n-grams for n from 1 to 4."""
    spans = ((start, n) for n in range(1, 5) for start in range(len(sentence) - n + 1))
    return Counter(tuple(sentence[start : start + n]) for start, n in spans)


class CiderReward:
    """Scores captions with CIDEr-D against the references of one training image at a time."""

    def __init__(self, references: References) -> None:
        self._references = references
        self._document_frequency = Counter(
            gram for image in references for gram in set().union(*map(_count_ngrams, image))
        )

    def __call__(self, image: int, captions: Sequence[Sentence]) -> list[float]:
        """Returns the CIDEr-D of each caption for the image with this index."""
        references = [(len(words), self._tf_idf(words)) for words in self._references[image]]
        rewards = []
        for caption in captions:
            candidate = self._tf_idf(caption)
            total = 0.0
            for length, reference in references:
                pairs = (
                    (candidate[gram], reference[gram]) for gram in candidate if gram in reference
                )
                similarity = sum(
                    min(weight, reference_weight) * reference_weight / (norm * reference_norm)
                    for (weight, norm), (reference_weight, reference_norm) in pairs
                )
                total += similarity * math.exp(-((len(caption) - length) ** 2) / (2 * 6.0**2))
            rewards.append(10 * total / 4 / len(references))
        return rewards

    def _tf_idf(self, sentence: Sentence) -> dict[Ngram, tuple[float, float]]:
        """Maps each n-gram to its TF-IDF weight and the norm of all the weights with the same n.

        N-grams whose weight is zero are left out.
        """
        weights = {
            gram: count * math.log(len(self._references) / self._document_frequency.get(gram, 1))
            for gram, count in _count_ngrams(sentence).items()
        }
        squares = [0.0] * 5
        for gram, weight in weights.items():
            squares[len(gram)] += weight**2
        return {gram: (w, squares[len(gram)] ** 0.5) for gram, w in weights.items() if w}
