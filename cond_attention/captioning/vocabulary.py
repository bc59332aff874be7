"""Builds a captioner's vocabulary, and converts between captions and tokens."""

import re
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from cond_attention.captioning.metrics.scripts import tokens_of
from cond_attention.decoding.words import EOS, UNK
from cond_attention.errors import InputError

# The tokens of the classes EOS and UNK. Captions are lower-cased, so no word can equal either.
SPECIAL = ("<EOS>", "<UNK>")
_BRACKET = re.compile(r"-[lr][rsc]b-")  # The tokeniser's names for brackets, such as "-lrb-".
_CLITIC = re.compile(r" (n't|'(?:[smd]|re|ve|ll))(?= |$)")


def max_tokens(data: ConfigDict) -> int:
    """Returns the most tokens in a caption. If tokens are characters, three count as a word."""
    return data.max_words * (3 if data.tokens == "characters" else 1)


def caption_tokens(caption: str, unit: str = "words") -> list[str]:
    """Splits a caption into the same tokens as the metrics do, and drops any brackets.

    A model therefore learns to write what is scored. The tokens are interned to save memory,
    because COCO has six million of them.
    """
    return [sys.intern(word) for word in tokens_of(caption, unit) if not _BRACKET.fullmatch(word)]


class WordIds:
    """Looks up words in a vocabulary, in which a phrase such as "hot dog" may be one token."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self._ids = {word: index for index, word in enumerate(vocabulary)}
        phrases = sorted((word.split(" ") for word in vocabulary if " " in word), key=len)
        self._phrases_by_first_word = defaultdict(list)
        for phrase in reversed(phrases):
            self._phrases_by_first_word[phrase[0]].append(phrase)

    def __call__(self, tokens: Iterable[str]) -> list[int]:
        return [self._ids.get(token, UNK) for token in tokens]

    def join_phrases(self, words: Sequence[str]) -> list[str]:
        """Returns the words with each phrase of the vocabulary as one token, the longest first."""
        tokens = list(words)
        for start, word in enumerate(tokens):  # The list shrinks ahead of `start`.
            for phrase in self._phrases_by_first_word.get(word, ()):
                if tokens[start : start + len(phrase)] == phrase:
                    tokens[start : start + len(phrase)] = [" ".join(phrase)]
        return tokens


def split_phrases(tokens: Iterable[str]) -> list[str]:
    return [word for token in tokens for word in token.split(" ")]


def read_prefix(text: str, vocabulary: list[str], data: ConfigDict) -> tuple[list[str], Any]:
    """Returns a prefix's words, and their ids padded for beam search (None if it has no words)."""
    if not isinstance(text, str):
        raise InputError(f'prefix is {text!r}; give words, as in "a dog".')
    word_ids = WordIds(vocabulary)
    words = word_ids.join_phrases(caption_tokens(text, data.tokens))
    limit = max_tokens(data)
    if len(words) >= limit:
        raise InputError(f"This model's captions have at most {limit} tokens; shorten the prefix.")
    for word in (word for word in words if word not in vocabulary):
        warnings.warn(
            f"The model does not know {word!r}, and takes it as a rare word.", stacklevel=1
        )
    ids = word_ids(words)
    padded_ids = np.array(ids + [EOS] * (limit + 1 - len(ids))) if words else None
    return words, padded_ids


def sentence(words: Iterable[str]) -> str:
    """Joins words with spaces, but attaches clitics such as "n't" and "'s" to the word before."""
    return _CLITIC.sub(r"\1", " ".join(words))


def build_vocabulary(captions: Iterable[Sequence[str]], min_count: int) -> list[str]:
    """Returns the special tokens, then the words seen `min_count` times or more, by frequency."""
    counts = Counter(word for caption in captions for word in caption)
    frequent = (word for word, count in counts.items() if count >= min_count)
    return [*SPECIAL, *sorted(frequent, key=lambda word: (-counts[word], word))]
