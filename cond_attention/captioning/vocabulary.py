"""The words that a captioner knows."""

import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from cond_attention.captioning.metrics.scripts import tokens_of
from cond_attention.decoding.words import EOS, UNK
from cond_attention.errors import InputError

# Classes EOS and UNK. They are in upper case, so no word of a caption can be one of them.
SPECIAL = ("<EOS>", "<UNK>")
_BRACKET = re.compile(r"-[lr][rsc]b-")
_CLITIC = re.compile(r" (n't|'(?:[smd]|re|ve|ll))(?= |$)")


def max_tokens(data: ConfigDict) -> int:
    """Where the tokens are characters, three of them count as a word."""
    return data.max_words * (3 if data.tokens == "characters" else 1)


def caption_tokens(caption: str, unit: str = "words") -> list[str]:
    """The scorer's tokens, so that a model learns to write what is scored.

    COCO has six million, so equal ones share their memory.
    """
    return [sys.intern(word) for word in tokens_of(caption, unit) if not _BRACKET.fullmatch(word)]


def read_prefix(text: str, vocabulary: list[str], data: ConfigDict) -> tuple[list[str], Any]:
    """Its words, and them as beam search takes them."""
    if not isinstance(text, str):
        raise InputError(f'prefix is {text!r}; give words, as in "a dog".')
    words, limit = caption_tokens(text, data.tokens), max_tokens(data)
    if len(words) >= limit:
        raise InputError(f"This model's captions have at most {limit} tokens; shorten the prefix.")
    for word in (word for word in words if word not in vocabulary):
        warnings.warn(
            f"The model does not know {word!r}, and takes it as a rare word.", stacklevel=1
        )
    ids = [vocabulary.index(word) if word in vocabulary else UNK for word in words]
    return words, np.array(ids + [EOS] * (limit + 1 - len(ids))) if words else None


def sentence(words: Iterable[str]) -> str:
    return _CLITIC.sub(r"\1", " ".join(words))


def build_vocabulary(captions: Iterable[Sequence[str]], min_count: int) -> list[str]:
    """The special tokens, then the words from the commonest down."""
    counts = Counter(word for caption in captions for word in caption)
    kept = (word for word, count in counts.items() if count >= min_count)
    return [*SPECIAL, *sorted(kept, key=lambda word: (-counts[word], word))]
