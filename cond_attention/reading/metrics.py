"""Whole-sequence and per-digit accuracy."""

from collections.abc import Sequence

import numpy as np


def accuracy(texts: Sequence[str], labels: Sequence[str]) -> dict[str, float]:
    """Per-digit accuracy is right digits over real digits, by position.

    That is He et al.'s code's metric: a digit invented after the end costs nothing in it.
    """
    pairs = list(zip(texts, labels, strict=True))
    digits = sum(a == b for text, label in pairs for a, b in zip(text, label, strict=False))
    return {
        "examples": len(pairs),
        "sequence_accuracy": sum(text == label for text, label in pairs) / len(pairs),
        "digit_accuracy": digits / sum(map(len, labels)),
    }


def coverage(
    texts: Sequence[str], labels: Sequence[str], confidences: Sequence[float], wanted: float
) -> float:
    """The largest share of images that a threshold on confidence keeps at the wanted accuracy."""
    order = np.argsort(confidences)[::-1]
    right = np.array([texts[i] == labels[i] for i in order])
    kept = np.arange(1, len(order) + 1)
    separable = np.diff(np.take(confidences, order), append=-1) != 0  # No threshold splits a tie.
    return float(kept[separable & (right.cumsum() / kept >= wanted)].max(initial=0) / len(order))
