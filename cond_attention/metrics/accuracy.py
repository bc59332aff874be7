"""Whole-sequence and per-digit accuracy."""

from collections.abc import Sequence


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
