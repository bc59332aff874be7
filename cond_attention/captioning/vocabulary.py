"""The words that a captioner knows."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence

from ml_collections import ConfigDict

from cond_attention.captioning.metrics.scripts import tokens_of

# Classes EOS and UNK. They are in upper case, so no word of a caption can be one of them.
SPECIAL = ("<EOS>", "<UNK>")
_BRACKET = re.compile(r"-[lr][rsc]b-")
_CLITIC = re.compile(r" (n't|'(?:[smd]|re|ve|ll))(?= |$)")


def most_tokens(data: ConfigDict) -> int:
    """Where the tokens are characters, three of them count as a word."""
    return data.max_words * (3 if data.tokens == "characters" else 1)


def words_of(caption: str, unit: str = "words") -> list[str]:
    """The scorer's tokens, so that a model learns to write what is scored.

    COCO has six million, so equal ones share their memory.
    """
    return [sys.intern(word) for word in tokens_of(caption, unit) if not _BRACKET.fullmatch(word)]


def sentence(words: Iterable[str]) -> str:
    return _CLITIC.sub(r"\1", " ".join(words))


def build_vocabulary(captions: Iterable[Sequence[str]], min_count: int) -> list[str]:
    """The special tokens, then the words from the commonest down."""
    counts = Counter(word for caption in captions for word in caption)
    kept = (word for word, count in counts.items() if count >= min_count)
    return [*SPECIAL, *sorted(kept, key=lambda word: (-counts[word], word))]
