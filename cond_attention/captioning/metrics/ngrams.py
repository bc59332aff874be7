"""BLEU and CIDEr-D with the conventions of COCO's scorer. Both use the same n-gram counts."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

Sentence = Sequence[str]
References = Sequence[Sequence[Sentence]]  # The reference sentences of each image.
Column = Int[np.ndarray, " rows"]


class _NgramCounts(NamedTuple):
    """The counts for one n-gram length, with a row for each distinct n-gram of each sentence."""

    sentence: Column  # The index of the row's sentence.
    occurrences: Column  # How often the n-gram occurs in that sentence.
    slot: Column  # The id of the (n-gram, image) pair, shared by a caption and its references.
    gram_of_slot: Int[np.ndarray, " slots"]  # The n-gram id of each slot.


class Corpus:
    """The n-gram counts of a set of captions and their references.

    Sentence i is the caption of image i, and the references come after all the captions.
    """

    def __init__(self, captions: Sequence[Sentence], references: References):
        sentences = [*captions, *itertools.chain.from_iterable(references)]
        self._image_count = len(captions)
        self._reference_counts = np.array([len(refs) for refs in references])
        self._image_of = np.r_[
            : self._image_count, np.arange(self._image_count).repeat(self._reference_counts)
        ]
        self._lengths = np.array([len(sentence) for sentence in sentences])
        ids: dict[str, int] = {}
        words = [ids.setdefault(word, len(ids)) for sentence in sentences for word in sentence]
        self._counts_by_n = list(self._count_ngrams(np.array(words, np.int64)))

    def _count_ngrams(self, words: Column) -> Iterator[_NgramCounts]:
        """Yields the counts for n from 1 to 4.

        An n-gram's id is derived from the id of its first n - 1 words and that of its last word.
        """
        sentence_count = len(self._lengths)
        sentence = np.arange(sentence_count).repeat(self._lengths)
        words_left = self._lengths.cumsum()[sentence] - np.arange(len(words))
        starts = np.arange(len(words))
        grams = np.zeros_like(words)
        for n in range(1, 5):
            fits = words_left[starts] >= n
            starts = starts[fits]
            grams = _unique_ids(grams[fits] * len(words) + words[starts + n - 1])[1]
            pairs, count = np.unique(grams * sentence_count + sentence[starts], return_counts=True)
            gram, owner = np.divmod(pairs, sentence_count)
            slots, slot = _unique_ids(gram * self._image_count + self._image_of[owner])
            yield _NgramCounts(owner, count, slot, slots // self._image_count)

    def bleu_counts(self) -> Float[np.ndarray, "images 9"]:
        """Returns the nine numbers that BLEU needs from each image.

        They are the clipped matches for n from 1 to 4, the caption's n-gram counts for n from 1 to
        4, and the length of the reference that is closest in length to the caption.
        """
        caption_lengths, reference_lengths = np.split(self._lengths, [self._image_count])
        images = self._image_of[self._image_count :]
        differences = abs(reference_lengths - caption_lengths[images])
        nearest_first = np.lexsort((reference_lengths, differences, images))
        first_of_image = self._reference_counts.cumsum() - self._reference_counts
        closest_length = reference_lengths[nearest_first[first_of_image]]
        matches, total = [], []
        for sentence, count, slot, gram_of_slot in self._counts_by_n:
            in_caption = sentence < self._image_count
            reference_max = np.zeros_like(gram_of_slot)
            np.maximum.at(reference_max, slot[~in_caption], count[~in_caption])
            clipped = np.minimum(count[in_caption], reference_max[slot[in_caption]])
            matches.append(np.bincount(sentence[in_caption], clipped, self._image_count))
            total.append(np.bincount(sentence[in_caption], count[in_caption], self._image_count))
        return np.column_stack([*matches, *total, closest_length])

    def cider_scores(self) -> Float[np.ndarray, " images"]:
        """Returns each caption's CIDEr-D (Vedantam et al. 2015).

        An n-gram has more weight if it occurs in the references of fewer images.
        """
        # This is each sentence's similarity to its image's caption, summed over n.
        similarity = np.zeros(len(self._image_of))
        for sentence, count, slot, gram_of_slot in self._counts_by_n:
            in_caption = sentence < self._image_count
            in_references = np.bincount(slot[~in_caption], minlength=len(gram_of_slot)) > 0
            document_frequency = np.bincount(gram_of_slot, in_references).clip(1)
            weight = count * np.log(self._image_count / document_frequency)[gram_of_slot[slot]]
            caption_weight = np.bincount(slot, weight * in_caption, len(gram_of_slot))[slot]
            overlap = np.bincount(
                sentence, np.minimum(caption_weight, weight) * weight, len(similarity)
            )
            norm = np.bincount(sentence, weight**2, len(similarity)) ** 0.5
            similarity += overlap / np.where(overlap, norm * norm[self._image_of], 1)
        length_difference = self._lengths - self._lengths[self._image_of]
        penalty = np.exp(-(length_difference**2) / (2 * 6.0**2))
        per_sentence = similarity * penalty / self._reference_counts[self._image_of]
        per_reference = per_sentence[self._image_count :]
        images = self._image_of[self._image_count :]
        return 10 / 4 * np.bincount(images, per_reference, self._image_count)


def bleu(counts: Float[np.ndarray, "9"]) -> list[float]:
    """Returns corpus BLEU-1 to BLEU-4 (Papineni et al. 2002) from the summed `bleu_counts`."""
    matches, total, (closest_length,) = np.split(counts, [4, 8])
    if not total[0]:
        return [0.0] * 4
    precisions = ((matches + 1e-15) / (total + 1e-9)).tolist()
    brevity = math.exp(min(1 - closest_length / total[0], 0))
    return [brevity * math.prod(precisions[:n]) ** (1 / n) for n in range(1, 5)]


def _unique_ids(keys: Column) -> tuple[Column, Column]:
    """Returns the sorted distinct keys, and each key's index among them."""
    return np.unique(keys, return_inverse=True)
