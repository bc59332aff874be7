"""Accuracy metrics for predicted texts, and coverage at a confidence threshold."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int
from rapidfuzz.distance import Levenshtein


def correct_counts(texts: Sequence[str], labels: Sequence[str]) -> Int[np.ndarray, "images 4"]:
    """Returns four counts per image: correct texts, texts (always 1), correct digits, true digits.

    Digits are compared by position, as in He et al.'s code, so an extra digit after the end of the
    label does not lower the digit accuracy.
    """
    pairs = zip(texts, labels, strict=True)
    return np.array([(a == b, 1, sum(map(str.__eq__, a, b)), len(b)) for a, b in pairs])


def accuracies(sums: Int[np.ndarray, "4 *any"]) -> dict[str, Any]:
    """Returns the sequence and digit accuracies from `correct_counts` summed over images."""
    return {
        "sequence_accuracy": sums[0] / sums[1],
        "digit_accuracy": sums[2] / np.maximum(sums[3], 1),
    }


def accuracy(texts: Sequence[str], labels: Sequence[str]) -> dict[str, float]:
    """Returns the number of examples, and their sequence and digit accuracies."""
    scores = accuracies(correct_counts(texts, labels).sum(axis=0))
    return {"examples": len(texts)} | {name: float(value) for name, value in scores.items()}


def deployment_scores(
    texts: Sequence[str], labels: Sequence[str], confidences: Sequence[float]
) -> dict[str, Any]:
    """Returns alphanumeric accuracy, character error rate, and coverage at 98% accuracy."""
    fraction, threshold = coverage(texts, labels, confidences, 0.98)
    alnum_scores = accuracy([alnum(text) for text in texts], [alnum(label) for label in labels])
    edits = sum(map(Levenshtein.distance, texts, labels))
    return {
        "alnum_accuracy": alnum_scores["sequence_accuracy"],
        "character_error_rate": edits / max(sum(map(len, labels)), 1),
        "coverage_at_98": fraction,
        "threshold_at_98": threshold,
    }


def alnum(text: str) -> str:
    """Returns the text's case-folded letters and digits.

    Combining marks stay, as they are parts of letters in scripts such as Devanagari and Thai.
    """
    return "".join(c for c in text.casefold() if unicodedata.category(c)[0] in "LMN")


def coverage(
    texts: Sequence[str],
    labels: Sequence[str],
    confidences: Sequence[float],
    target_accuracy: float,
) -> tuple[float, float | None]:
    """Returns the largest fraction of images that a minimum confidence accepts, and that minimum.

    The accepted images must reach `target_accuracy`. If no threshold achieves that, the result is
    (0, None).
    """
    order = np.argsort(confidences)[::-1]
    correct = np.array([texts[i] == labels[i] for i in order])
    accepted = np.arange(1, len(order) + 1)
    separable = np.diff(np.take(confidences, order), append=-1) != 0  # No threshold splits a tie.
    accurate_enough = correct.cumsum() / accepted >= target_accuracy
    most_accepted = int(accepted[separable & accurate_enough].max(initial=0))
    threshold = float(confidences[order[most_accepted - 1]]) if most_accepted else None
    return most_accepted / len(order), threshold
