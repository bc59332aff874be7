"""Rules of English grammar for `decode.english`.

A model that copies a word into its caption has seldom seen that word, so it has not learnt the
word's number or its article.
"""

import re
from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array, Int

from cond_attention.decoding.beam_search import SearchRules

_TAKES_AN = re.compile(r"(?!one\b|one-|eu|ewe|uni(?!n)|u[krst][aeiou])[aeiou]|hour|honest|honor")


def with_plurals(rules: SearchRules, vocabulary: Sequence[str]) -> SearchRules:
    """Tells the search which words are regular plurals, and that they may not follow "a"."""
    ids = {word: index for index, word in enumerate(vocabulary)}

    def singular_id(word: str) -> int:
        stems = (
            word.removesuffix("s"),
            re.sub("ies$", "y", word),
            re.sub("(?<=[hosx])es$", "", word),
        )
        return next((ids[x] for x in stems if x != word and len(x) > 2 and x in ids), ids[word])

    articles = tuple(ids[article] for article in ("a", "an") if article in ids)
    return rules._replace(singulars=tuple(map(singular_id, vocabulary)), articles=articles)


def with_articles(
    words: Int[Array, "*any time"], vocabulary: Sequence[str]
) -> Int[Array, "*any time"]:
    """Returns the word ids with each "a" or "an" chosen to suit the word after it."""
    if not {"a", "an"} <= set(vocabulary):
        return words
    a, an = map(vocabulary.index, ("a", "an"))
    article_of = jnp.array([an if _TAKES_AN.match(word) else a for word in vocabulary])
    following = jnp.roll(words, -1, axis=-1)
    return jnp.where((words == a) | (words == an), article_of[following], words)
