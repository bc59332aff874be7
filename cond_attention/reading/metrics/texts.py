"""How well texts were read, and how far their confidence can be trusted."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int
from rapidfuzz.distance import Levenshtein


def right_counts(texts: Sequence[str], labels: Sequence[str]) -> Int[np.ndarray, "images 4"]:
    """Right texts and all texts; right digits and real digits, by position.

    The second is He et al.'s code's metric: a digit invented after the end costs nothing in it.
    """
    pairs = zip(texts, labels, strict=True)
    return np.array([(a == b, 1, sum(map(str.__eq__, a, b)), len(b)) for a, b in pairs])


def accuracies(sums: Int[np.ndarray, "4 *any"]) -> dict[str, Any]:
    return {
        "sequence_accuracy": sums[0] / sums[1],
        "digit_accuracy": sums[2] / np.maximum(sums[3], 1),
    }


def accuracy(texts: Sequence[str], labels: Sequence[str]) -> dict[str, float]:
    found = accuracies(right_counts(texts, labels).sum(axis=0))
    return {"examples": len(texts)} | {name: float(value) for name, value in found.items()}


def deployment_scores(
    texts: Sequence[str], labels: Sequence[str], confidences: Sequence[float]
) -> dict[str, Any]:
    share, threshold = coverage(texts, labels, confidences, 0.98)
    plain = accuracy([_alnum(text) for text in texts], [_alnum(label) for label in labels])
    edits = sum(map(Levenshtein.distance, texts, labels))
    return {
        "alnum_accuracy": plain["sequence_accuracy"],
        "character_error_rate": edits / max(sum(map(len, labels)), 1),
        "coverage_at_98": share,
        "threshold_at_98": threshold,
    }


def _alnum(text: str) -> str:
    """The marks of scripts such as Devanagari and Thai are parts of their letters."""
    return "".join(c for c in text.casefold() if unicodedata.category(c)[0] in "LMN")


def coverage(
    texts: Sequence[str], labels: Sequence[str], confidences: Sequence[float], wanted: float
) -> tuple[float, float | None]:
    """The most images that a least confidence keeps at the wanted accuracy: their share, and it."""
    order = np.argsort(confidences)[::-1]
    right = np.array([texts[i] == labels[i] for i in order])
    kept = np.arange(1, len(order) + 1)
    separable = np.diff(np.take(confidences, order), append=-1) != 0  # No threshold splits a tie.
    most = int(kept[separable & (right.cumsum() / kept >= wanted)].max(initial=0))
    return most / len(order), float(confidences[order[most - 1]]) if most else None
