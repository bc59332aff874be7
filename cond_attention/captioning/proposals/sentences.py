"""Pairs a photo with sentences that were written for no photo, or for another one.

The sentences that are worded most like the model's own caption are the candidates. The model then
ranks them by their probability given the photo.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import optax
import scipy.sparse
from jaxtyping import Array, Float, PyTree

from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.vocabulary import WordIds, caption_tokens, max_tokens
from cond_attention.decoding.words import EOS, UNK, Words
from cond_attention.errors import InputError
from cond_attention.layers.endings import up_to_end
from cond_attention.runtime.console import say
from cond_attention.storage.trees import get_part

_CANDIDATES = 16
_KEPT = 4  # With the model's own caption, a photo then has five.


class SentencePool:
    """The sentences that a model can read: those that fit its length and its vocabulary."""

    def __init__(self, model: Captioner, sentences: Sequence[str]) -> None:
        self._model = model
        self._word_ids = WordIds(model.spec.vocabulary)
        limit = max_tokens(model.config.data)
        ids = {sentence: self._to_ids(sentence) for sentence in sentences}
        ids = {text: row for text, row in ids.items() if 0 < len(row) <= limit and UNK not in row}
        if len(ids) < _CANDIDATES:
            raise InputError(
                f"Only {len(ids)} of the sentences have at most {limit} words, all known to the "
                f"model; give at least {_CANDIDATES}, one on each line."
            )
        say(f"Sentences: {len(ids):,} of {len(sentences):,} are distinct and readable")
        self._texts = list(ids)
        self._padded = np.array([row + [EOS] * (limit + 1 - len(row)) for row in ids.values()])
        counts = self._counts(list(ids.values()))
        self._idf = np.log(len(ids) / np.maximum(counts.sum(axis=0), 1))
        weights = counts * self._idf
        self._vectors = (weights / np.sqrt((weights**2).sum(axis=1) + 1e-12)[:, None]).tocsr()
        self._score = model.jit(self._mean_log_p)

    def __call__(self, features: np.ndarray, captions: Sequence[str]) -> list[list[str]]:
        """Returns the best sentences for each photo. They have its caption's rarest word too."""
        rows = list(map(self._to_ids, captions))
        similarity = ((self._counts(rows) * self._idf) @ self._vectors.T).toarray()
        candidates = np.argpartition(-similarity, _CANDIDATES - 1, axis=1)[:, :_CANDIDATES]
        decoder = get_part(self._model.variables, "decoder")
        scores = np.asarray(self._score(decoder, features, self._padded[candidates]))
        ranked = np.take_along_axis(candidates, np.argsort(-scores, axis=1), axis=1)
        chosen = []
        for row, indices in zip(rows, ranked, strict=True):
            # Without the rarest word, a tiger would get the sentences of a zebra.
            rarest = max(row, key=self._idf.__getitem__, default=-1)
            chosen.append([self._texts[i] for i in indices if rarest in self._padded[i]][:_KEPT])
        return chosen

    def _to_ids(self, text: str) -> list[int]:
        words = caption_tokens(text, self._model.config.data.tokens)
        return self._word_ids(self._word_ids.join_phrases(words))

    def _counts(self, rows: Sequence[Sequence[int]]) -> scipy.sparse.csr_array:
        """Returns a matrix that marks the words of each row."""
        distinct = [sorted(set(row)) for row in rows]
        words = np.fromiter(itertools.chain(*distinct), int)
        starts = np.cumsum([0, *map(len, distinct)])
        shape = len(rows), len(self._model.spec.vocabulary)
        return scipy.sparse.csr_array((np.ones(len(words)), words, starts), shape)

    def _mean_log_p(
        self, variables: PyTree, features: Array, words: Words
    ) -> Float[Array, "batch captions"]:
        logits = self._model.decoder.apply(variables, features, words).logits.astype("float32")
        errors = optax.softmax_cross_entropy_with_integer_labels(logits, words)
        return -errors.mean(axis=-1, where=up_to_end(words, EOS))
