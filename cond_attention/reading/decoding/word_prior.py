"""A prior that favours listed words, for a reader too small to have learnt every spelling."""

import re
import string
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from cond_attention.reading.models.base import Logits

WordList = UInt8[np.ndarray | Array, "words positions"]  # Indices into _SYMBOLS.

# "?" matches any class, "$" matches the blank that ends a text, and a letter matches either case.
_SYMBOLS = "?$" + string.ascii_lowercase
_NUM_WORDS = 65_000
_NUM_POSITIONS = 15  # The longest word and its end symbol.
_MAX_OTHER_PROBABILITY = 0.5
_WORD = re.compile(f"[a-z]{{2,{_NUM_POSITIONS - 1}}}")


def word_list(words: Iterable[str] = ()) -> WordList:
    """Encodes the first distinct words of 2 to 14 ASCII letters as an array of fixed size.

    If there are too few words, they are repeated to fill it. If there are none, it is all zeros.
    """
    distinct = dict.fromkeys(filter(_WORD.fullmatch, map(str.lower, words)))
    rows = [list(map(_SYMBOLS.index, f"{word}$".ljust(_NUM_POSITIONS, "?"))) for word in distinct]
    return np.resize(np.array(rows, np.uint8), (_NUM_WORDS, _NUM_POSITIONS))


def listed_share(texts: Sequence[str], words: WordList) -> float:
    """Returns the fraction of the texts that are in the word list, ignoring case."""
    listed = {"".join(_SYMBOLS[i] for i in row if i > 1) for row in words.tolist()} - {""}
    return sum(text.lower() in listed for text in texts) / len(texts)


def apply_word_prior(
    logits: Logits, words: WordList, alphabet: Sequence[str], bonus: float
) -> Logits:
    """Returns logits in which the most probable listed word is 1 + exp(bonus) times as likely.

    The logits are each position's marginal under that reweighted distribution. The positions
    therefore stay independent, and a text that is clearly not a listed word is left as it is.
    So is a text that probably has a digit, an accent or a mark, such as "H0TEL" or "Müller".
    """
    length = logits.shape[1]
    class_names = [*map(str.lower, alphabet), None]  # None stands for the blank.
    match_rows = ([name == symbol for name in class_names] for symbol in (None, *_SYMBOLS[2:]))
    # This has a row for each of _SYMBOLS, which marks the classes that the symbol matches.
    matches = np.array([[True] * len(class_names), *match_rows], np.float32)
    p = jax.nn.softmax(logits[:, :_NUM_POSITIONS].astype(jnp.float32))
    blank_padding = np.tile(matches[1], (len(p), _NUM_POSITIONS - p.shape[1], 1))
    # This must be a matmul. If it is written as a broadcast multiplication and a sum, XLA 0.10
    # computes it wrongly on a CPU for a batch of one.
    symbol_p = jnp.matmul(
        jnp.concatenate([p, blank_padding], axis=1), matches.T, precision="highest"
    )
    log_p = jnp.log(symbol_p + 1e-30)
    scores = _word_scores(log_p, words)
    best_word = jax.nn.one_hot(jnp.asarray(words)[scores.argmax(axis=0)], len(_SYMBOLS))
    # For each position, this is the best word's log-probability at all the other positions.
    rest_log_p = scores.max(axis=0)[:, None, None] - (best_word * log_p).sum(axis=2, keepdims=True)
    boost = jax.nn.softplus(bonus + rest_log_p) * (best_word[..., 1:] @ matches[1:])
    # The probability of anything but a letter or the blank counts until the text has ended.
    is_in_text = jnp.cumsum(symbol_p[..., 1] > 0.5, axis=1) == 0
    other_p = is_in_text * (1 - symbol_p[..., 1:].sum(axis=2))
    boost *= other_p.max(axis=1)[:, None, None] < _MAX_OTHER_PROBABILITY
    padding = (0, max(length - _NUM_POSITIONS, 0))
    return logits + jnp.pad(boost, [(0, 0), padding, (0, 0)])[:, :length]


def _word_scores(
    log_p: Float[Array, "batch positions symbols"], words: WordList
) -> Float[Array, "words batch"]:
    """Returns each word's log-probability. For speed, it looks up three positions at once."""
    total = jnp.zeros(())
    num_symbols = len(_SYMBOLS)
    for position in range(0, _NUM_POSITIONS, 3):
        a, b, c = (log_p[:, position + i].T for i in range(3))
        trigram_scores = (a[:, None, None] + b[None, :, None] + c).reshape(num_symbols**3, -1)
        i, j, k = (words[:, position + i].astype(np.int32) for i in range(3))
        total += jnp.take(
            trigram_scores, (i * num_symbols + j) * num_symbols + k, axis=0, mode="clip"
        )
    return total
