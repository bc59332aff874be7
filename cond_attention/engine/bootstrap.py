"""Resamplings of a test set. Every model gets the same ones, so their scores can be paired."""

import numpy as np
from jaxtyping import Float

_RESAMPLES = 1000


def resampled_sums(values: Float[np.ndarray, "images n"]) -> Float[np.ndarray, "resamples n"]:
    rng = np.random.RandomState(0)  # The one generator whose stream NumPy promises to keep.
    draws = (rng.randint(len(values), size=len(values)) for _ in range(_RESAMPLES))
    return np.array([values[draw].sum(axis=0) for draw in draws])
