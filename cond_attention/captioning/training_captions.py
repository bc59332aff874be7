"""Tokenises the training captions, chooses the vocabulary, and makes each step's word ids."""

import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict

from cond_attention.captioning.attributes import attribute_words
from cond_attention.captioning.loss import PADDING
from cond_attention.captioning.vocabulary import (
    SPECIAL,
    WordIds,
    build_vocabulary,
    caption_tokens,
    max_tokens,
)
from cond_attention.data.records import Labels
from cond_attention.decoding.words import EOS
from cond_attention.errors import InputError
from cond_attention.runtime.console import note, say


class TrainingCaptions:
    """The captions of every training image. The last `data.blanks` images have empty captions.

    Attributes:
      vocabulary: The token of each class.
      tokens: The tokens of each image's captions.
      ids: The class ids of each image's captions, cut to the model's limit.
    """

    def __init__(self, config: ConfigDict, texts: Labels, stored_vocabulary: Sequence[str]) -> None:
        data = config.data
        self._seed = config.seed
        attributes = attribute_words(config)
        join_phrases = WordIds(attributes).join_phrases
        self.tokens = [
            [join_phrases(words) for text in image if (words := caption_tokens(text, data.tokens))]
            for image in texts[: len(texts) - data.blanks]
        ]
        if skipped := self.tokens.count([]):
            note(f"Skipping {skipped} training images that have no caption.")
        captions = list(itertools.chain(*self.tokens))
        self.vocabulary = _vocabulary(captions, data.min_count, attributes, stored_vocabulary)
        per_image = min(config.train.captions_per_image, max(map(len, self.tokens)))
        self.tokens += [[[]] * per_image] * data.blanks

        limit = max_tokens(data)
        word_ids = WordIds(self.vocabulary)
        # A truncated caption gets no EOS, so that the model does not learn a false ending.
        self.ids = [
            [word_ids(caption[:limit]) + [EOS] * (len(caption) <= limit) for caption in image]
            for image in self.tokens
        ]
        self._shape = per_image, max(len(caption) for image in self.ids for caption in image)
        cut = sum(len(caption) > limit for caption in captions)
        unit = "characters" if data.tokens == "characters" else "words"
        size = len(self.vocabulary)
        say(f"Captions: {len(captions)} train, {cut} cut to {limit} {unit}; vocabulary {size}")

    def choose(
        self, step: int, indices: list[int]
    ) -> tuple[Int[np.ndarray, "batch captions time"], list[np.ndarray]]:
        """Returns the padded ids of a random choice of each image's captions, and those choices."""
        words = np.full((len(indices), *self._shape), PADDING, np.int32)
        chosen = []
        for rows, index in zip(words, indices, strict=True):
            captions = self.ids[index]
            rng = np.random.default_rng([self._seed, step, index])
            chosen.append(rng.permutation(len(captions))[: len(rows)])
            for row, choice in zip(rows, chosen[-1], strict=False):
                row[: len(captions[choice])] = captions[choice]
        return words, chosen


def _vocabulary(
    captions: list[list[str]], min_count: int, attributes: list[str], stored: Sequence[str]
) -> list[str]:
    """Returns the frequent words, followed by the attributes that are not among them."""
    frequent = build_vocabulary(captions, min_count)
    if len(frequent) == len(SPECIAL):
        raise InputError(
            f"No word occurs data.min_count ({min_count}) times in the training captions; add "
            "captions or lower it."
        )
    vocabulary = list(dict.fromkeys([*frequent, *attributes]))
    # Edited captions can change the words' order of frequency. A resumed run keeps its own ids.
    return list(stored) if set(vocabulary) == set(stored) else vocabulary
