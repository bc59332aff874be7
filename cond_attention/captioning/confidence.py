"""A caption's confidence, and its calibration against the references of validation images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from cond_attention.captioning.metrics.scripts import tokens_of

# The share of a caption's content words that the references must have, for it to be confirmed.
CONFIRMED_SHARE = 0.75
_FUNCTION_WORDS = frozenset(
    """a an the and of with at to in on is are his her its their it that this there some by for from
    up down out over under into through near next front top""".split()  # noqa: SIM905
)


def confidence(log_p: Float[Array, " time"], calibration: Sequence[float]) -> Any:
    """Returns the confidence of a caption, given the log-probabilities of its words and its end.

    Without a calibration it is the caption's probability. With one it is a logistic function of the
    log-probability. That is not divided by the length, because a longer caption makes more claims
    and is more often wrong. The arrays may be NumPy's or JAX's.
    """
    xp = log_p.__array_namespace__()
    if not calibration:
        return xp.exp(log_p.sum())
    slope, intercept = calibration
    return 1 / (1 + xp.exp(-(slope * log_p.sum() + intercept)))


def is_confirmed(caption: str, references: Sequence[str], unit: str) -> bool:
    """Returns whether most of a caption's content words are in some reference, ignoring plurals."""

    def content_words(text: str) -> set[str]:
        return {word.removesuffix("s") for word in set(tokens_of(text, unit)) - _FUNCTION_WORDS}

    words = content_words(caption)
    confirmed = words & set().union(*map(content_words, references))
    return bool(words) and len(confirmed) >= CONFIRMED_SHARE * len(words)


def fit_calibration(log_p: Sequence[float], confirmed: Sequence[bool]) -> tuple[float, float]:
    """Returns the slope and the intercept of a logistic regression (Platt 1999).

    A weak prior keeps both finite on a few captions. The slope stays positive, so a more probable
    caption is always more confident.
    """
    import scipy.optimize  # This is slow to import, and `predict` does not need it.

    x, y = np.array(log_p), np.array(confirmed)

    def loss(parameters: np.ndarray) -> float:
        logits = parameters[0] * x + parameters[1]
        return (np.logaddexp(0, logits) - y * logits).sum() + 0.01 * (parameters**2).sum()

    slope, intercept = scipy.optimize.minimize(loss, [1, 0], bounds=[(0.01, None), (None, None)]).x
    return round(float(slope), 3), round(float(intercept), 3)
