"""A lean towards listed words, for a reader that is too small to have learnt how all are spelt."""

import re
import string
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from cond_attention.reading.models.base import Logits

WordList = UInt8[np.ndarray | Array, "words places"]  # Indices of _SYMBOLS.

_SYMBOLS = "?$" + string.ascii_lowercase  # Anything, the text's end, and a letter in either case.
_COUNT, _PLACES = 65_000, 15
_WORD = re.compile(f"[a-z]{{3,{_PLACES - 1}}}")


def word_list(words: Iterable[str] = ()) -> WordList:
    """The first words of 3 to 14 plain letters, repeated to fill it. Without any it is zeros."""
    plain = dict.fromkeys(filter(_WORD.fullmatch, map(str.lower, words)))
    rows = [list(map(_SYMBOLS.index, f"{word}$".ljust(_PLACES, "?"))) for word in plain]
    return np.resize(np.array(rows, np.uint8), (_COUNT, _PLACES))


def listed_share(texts: Sequence[str], words: WordList) -> float:
    listed = {"".join(_SYMBOLS[i] for i in row if i > 1) for row in words.tolist()} - {""}
    return sum(text.lower() in listed for text in texts) / len(texts)


def apply_word_prior(
    logits: Logits, words: WordList, alphabet: Sequence[str], bonus: float
) -> Logits:
    """Each position's marginal, with the likeliest word made 1 + exp(bonus) times as likely.

    So the positions stay independent, and a text that is plainly no word is left as it is.
    """
    length, names = logits.shape[1], [*map(str.lower, alphabet), None]
    fitting = ([name == symbol for name in names] for symbol in (None, *_SYMBOLS[2:]))
    member = np.array([[True] * len(names), *fitting], np.float32)
    p = jax.nn.softmax(logits[:, :_PLACES].astype(jnp.float32))
    ended = np.tile(member[1], (len(p), _PLACES - p.shape[1], 1))
    # As a broadcast product and a sum, XLA 0.10 gets this wrong on a CPU for a batch of one.
    shares = jnp.matmul(jnp.concatenate([p, ended], axis=1), member.T, precision="highest")
    log_p = jnp.log(shares + 1e-30)
    scores = _word_scores(log_p, words)
    word = jax.nn.one_hot(jnp.asarray(words)[scores.argmax(axis=0)], len(_SYMBOLS))
    others = scores.max(axis=0)[:, None, None] - (word * log_p).sum(axis=2, keepdims=True)
    added = jax.nn.softplus(bonus + others) * (word[..., 1:] @ member[1:])
    return logits + jnp.pad(added, [(0, 0), (0, max(length - _PLACES, 0)), (0, 0)])[:, :length]


def _word_scores(
    log_p: Float[Array, "batch places symbols"], words: WordList
) -> Float[Array, "words batch"]:
    """For speed, it looks up three places at once."""
    total, count = jnp.zeros(()), len(_SYMBOLS)
    for place in range(0, _PLACES, 3):
        a, b, c = (log_p[:, place + i].T for i in range(3))
        sums = (a[:, None, None] + b[None, :, None] + c).reshape(count**3, -1)
        i, j, k = (words[:, place + i].astype(np.int32) for i in range(3))
        total += jnp.take(sums, (i * count + j) * count + k, axis=0, mode="clip")
    return total
