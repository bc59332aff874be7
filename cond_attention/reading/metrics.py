"""Whole-sequence and per-digit accuracy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int


def right_counts(texts: Sequence[str], labels: Sequence[str]) -> Int[np.ndarray, "images 4"]:
    """Right texts and all texts; right digits and real digits, by position.

    The second is He et al.'s code's metric: a digit invented after the end costs nothing in it.
    """
    pairs = zip(texts, labels, strict=True)
    return np.array([(a == b, 1, sum(map(str.__eq__, a, b)), len(b)) for a, b in pairs])


def accuracies(sums: Int[np.ndarray, "4 *any"] | list[int]) -> dict[str, Any]:
    return {"sequence_accuracy": sums[0] / sums[1], "digit_accuracy": sums[2] / sums[3]}


def accuracy(texts: Sequence[str], labels: Sequence[str]) -> dict[str, float]:
    return {"examples": len(texts)} | accuracies(right_counts(texts, labels).sum(axis=0).tolist())


def coverage(
    texts: Sequence[str], labels: Sequence[str], confidences: Sequence[float], wanted: float
) -> float:
    """The largest share of images that a threshold on confidence keeps at the wanted accuracy."""
    order = np.argsort(confidences)[::-1]
    right = np.array([texts[i] == labels[i] for i in order])
    kept = np.arange(1, len(order) + 1)
    separable = np.diff(np.take(confidences, order), append=-1) != 0  # No threshold splits a tie.
    return float(kept[separable & (right.cumsum() / kept >= wanted)].max(initial=0) / len(order))
