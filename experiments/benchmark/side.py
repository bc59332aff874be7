"""The interface between each side of a case and the code that times it and compares its outputs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Answers = dict[str, np.ndarray]  # Named outputs, such as logits and gradients.
FLOAT32 = " in float32"  # The ending of the name of a peer's variant that does not use bfloat16.


class Side(NamedTuple):
    """Our implementation of a case, or the peer's. The default functions return {} or 0."""

    # The variants to time, by name. Each call returns the number of images that it processed.
    runs: dict[str, Callable[[], int]]
    answers: Callable[[], Answers] = dict  # The outputs that the two sides must agree on.
    given: Any = None  # The settings, weights and inputs that our side passes to the peer.
    flops: Callable[[], float] = float  # The FLOPs for one image, with direct convolutions.
    device_memory: Callable[[], int] = int  # The accelerator's peak memory, in bytes.


def worst_difference(answers: Answers, reference: Answers) -> float:
    """Returns the largest relative difference between corresponding arrays, by Euclidean norm.

    A gradient that is zero apart from rounding error, like that of a bias before batch norm, is
    measured against a hundredth of the largest gradient.
    """
    norms = {name: float(np.linalg.norm(array)) for name, array in reference.items()}
    floor = max((n for name, n in norms.items() if name.startswith("gradient/")), default=0) / 100
    differences = [
        np.linalg.norm(answers[name] - reference[name]) / max(norms[name], floor, 1e-12)
        for name in answers.keys() | reference.keys()
    ]
    return float(np.max(differences, initial=0))
