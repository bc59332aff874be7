"""What each side of a case hands to the harness."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Answers = dict[str, np.ndarray]


class Side(NamedTuple):
    runs: dict[str, Callable[[], int]]  # Each way to do it. A call returns how many images it did.
    answers: Callable[[], Answers] = dict  # What the two sides must agree on.
    given: Any = None  # From us to the peer: the settings, weights and inputs.
    flops: Callable[[], float] = float  # For one image, with direct convolutions.
    device_memory: Callable[[], int] = int  # The accelerator's peak, in bytes.


def worst_difference(answers: Answers, reference: Answers) -> float:
    """The largest relative difference of an array, by Euclidean norm.

    A gradient that is zero but for rounding, like that of a bias before batch norm, is measured
    against a hundredth of the largest gradient.
    """
    norms = {name: float(np.linalg.norm(array)) for name, array in reference.items()}
    floor = max((n for name, n in norms.items() if name.startswith("gradient/")), default=0) / 100
    differences = [
        np.linalg.norm(answers[name] - reference[name]) / max(norms[name], floor, 1e-12)
        for name in answers.keys() | reference.keys()
    ]
    return float(np.max(differences, initial=0))
