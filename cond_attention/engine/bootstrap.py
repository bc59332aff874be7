"""Bootstrap resampling of a test set.

Every model gets the same resamples, so that two models' scores can be compared in pairs.
"""

import numpy as np
from jaxtyping import Float

_RESAMPLES = 1000


def resampled_sums(values: Float[np.ndarray, "images n"]) -> Float[np.ndarray, "resamples n"]:
    """Returns the column sums of `values` for each bootstrap resample of its rows."""
    # `RandomState` is the only generator whose stream NumPy keeps the same between versions.
    rng = np.random.RandomState(0)
    resamples = (rng.randint(len(values), size=len(values)) for _ in range(_RESAMPLES))
    return np.array([values[indices].sum(axis=0) for indices in resamples])
