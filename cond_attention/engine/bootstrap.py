"""Scores on resamplings of a test set. Every model gets the same ones, so they can be paired."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from cond_attention.metrics.captions import corpus_of
from cond_attention.metrics.ngrams import bleu

_RESAMPLES = 1000


def _sums(values: Float[np.ndarray, "images n"]) -> Float[np.ndarray, "resamples n"]:
    rng = np.random.RandomState(0)  # The one generator whose stream NumPy promises to keep.
    draws = (rng.randint(len(values), size=len(values)) for _ in range(_RESAMPLES))
    return np.array([values[draw].sum(axis=0) for draw in draws])


def _listed(scores: dict[str, np.ndarray]) -> dict[str, list[float]]:
    return {name: values.round(4).tolist() for name, values in scores.items()}


def resampled_accuracy(
    texts: Sequence[str], labels: Sequence[Sequence[str]]
) -> dict[str, list[float]]:
    counts = [
        (text == label, sum(map(str.__eq__, text, label)), len(label))
        for text, (label,) in zip(texts, labels, strict=True)
    ]
    right, digits, real = _sums(np.array(counts)).T
    return _listed({"sequence_accuracy": right / len(texts), "digit_accuracy": digits / real})


def resampled_caption_scores(
    texts: Sequence[str], references: Sequence[Sequence[str]]
) -> dict[str, list[float]]:
    """CIDEr keeps the whole set's n-gram weights. METEOR, which Java computes, is left out."""
    corpus, *_ = corpus_of(
        *zip(*(x for x in zip(texts, references, strict=True) if x[1]), strict=True)
    )
    bleus = np.array([bleu(counts) for counts in _sums(corpus.bleu_counts())])
    ciders = corpus.ciders()[:, None]
    scores = {f"Bleu_{n}": column for n, column in enumerate(bleus.T, start=1)}
    return _listed(scores | {"CIDEr": _sums(ciders)[:, 0] / len(ciders)})
