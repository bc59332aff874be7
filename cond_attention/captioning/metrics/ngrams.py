"""BLEU and CIDEr-D with the conventions of COCO's scorer, from one count of all the n-grams."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

Sentence = Sequence[str]
References = Sequence[Sequence[Sentence]]  # For each image.
Column = Int[np.ndarray, " rows"]


class _Counts(NamedTuple):
    """One row for each n-gram of each sentence."""

    sentence: Column
    times: Column
    slot: Column  # Rows share a slot if they have the same n-gram and image.
    gram_of_slot: Int[np.ndarray, " slots"]


class Corpus:
    """Sentence i is the caption of image i, and the references come after all the captions."""

    def __init__(self, captions: Sequence[Sentence], references: References):
        sentences = [*captions, *itertools.chain.from_iterable(references)]
        self._size = len(captions)
        self._references = np.array([len(refs) for refs in references])
        self._image = np.r_[: self._size, np.arange(self._size).repeat(self._references)]
        self._length = np.array([len(sentence) for sentence in sentences])
        ids: dict[str, int] = {}
        words = [ids.setdefault(word, len(ids)) for sentence in sentences for word in sentence]
        self._orders = list(self._count(np.array(words, np.int64)))

    def _count(self, words: Column) -> Iterator[_Counts]:
        """For n from 1 to 4. An n-gram's number comes from its last word and the rest's number."""
        total = len(self._length)
        sentence = np.arange(total).repeat(self._length)
        room = self._length.cumsum()[sentence] - np.arange(len(words))
        starts, grams = np.arange(len(words)), np.zeros_like(words)
        for n in range(1, 5):
            fits = room[starts] >= n
            starts = starts[fits]
            grams = _numbered(grams[fits] * len(words) + words[starts + n - 1])[1]
            pairs, count = np.unique(grams * total + sentence[starts], return_counts=True)
            gram, owner = np.divmod(pairs, total)
            slots, slot = _numbered(gram * self._size + self._image[owner])
            yield _Counts(owner, count, slot, slots // self._size)

    def bleu_counts(self) -> Float[np.ndarray, "images 9"]:
        """Right n-grams and all n-grams for each n, and the closest reference's length."""
        ours, theirs = np.split(self._length, [self._size])
        images = self._image[self._size :]
        nearest_first = np.lexsort((theirs, abs(theirs - ours[images]), images))
        wanted = theirs[nearest_first[self._references.cumsum() - self._references]]
        right, total = [], []
        for sentence, count, slot, gram_of_slot in self._orders:
            said, allowed = sentence < self._size, np.zeros_like(gram_of_slot)
            np.maximum.at(allowed, slot[~said], count[~said])
            clipped = np.minimum(count[said], allowed[slot[said]])
            right.append(np.bincount(sentence[said], clipped, self._size))
            total.append(np.bincount(sentence[said], count[said], self._size))
        return np.column_stack([*right, *total, wanted])

    def ciders(self) -> Float[np.ndarray, " images"]:
        """CIDEr-D (Vedantam et al. 2015). An n-gram weighs more the fewer images have it."""
        similarity = np.zeros(len(self._image))  # Of each reference to its image's caption.
        for sentence, count, slot, gram_of_slot in self._orders:
            said = sentence < self._size
            referred = np.bincount(slot[~said], minlength=len(gram_of_slot)) > 0
            images = np.bincount(gram_of_slot, referred).clip(1)
            weight = count * np.log(self._size / images)[gram_of_slot[slot]]
            ours = np.bincount(slot, weight * said, len(gram_of_slot))[slot]
            shared = np.bincount(sentence, np.minimum(ours, weight) * weight, len(similarity))
            norm = np.bincount(sentence, weight**2, len(similarity)) ** 0.5
            similarity += shared / np.where(shared, norm * norm[self._image], 1)
        penalty = np.exp(-((self._length - self._length[self._image]) ** 2) / (2 * 6.0**2))
        shares = (similarity * penalty / self._references[self._image])[self._size :]
        return 10 / 4 * np.bincount(self._image[self._size :], shares, self._size)


def bleu(counts: Float[np.ndarray, "9"]) -> list[float]:
    """Corpus BLEU-1 to BLEU-4 (Papineni et al. 2002), from the sum of the images' counts."""
    right, total, (wanted,) = np.split(counts, [4, 8])
    if not total[0]:
        return [0.0] * 4
    precisions = ((right + 1e-15) / (total + 1e-9)).tolist()
    brevity = math.exp(min(1 - wanted / total[0], 0))
    return [brevity * math.prod(precisions[:n]) ** (1 / n) for n in range(1, 5)]


def _numbered(keys: Column) -> tuple[Column, Column]:
    return np.unique(keys, return_inverse=True)
