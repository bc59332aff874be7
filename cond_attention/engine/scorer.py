"""The interface through which any task's answers are compared with their labels."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from ml_collections import ConfigDict

from cond_attention.data.records import GroundTruth, Labels
from cond_attention.engine.predictor import Answer
from cond_attention.runtime.console import Scores

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared

MarkedText = list[tuple[str, bool]]  # The pieces of a text, and whether each is a mistake.


class Scorer(Protocol):
    """Computes a task's metrics, and explains them and the model's mistakes for the report."""

    meanings: Mapping[str, str]  # A sentence about each score, for the report.
    mistakes_caption: str  # Tells the report's reader how `mistakes` are chosen and marked.

    def check_metrics(self) -> None:
        """Warns, before any long work, of a metric that cannot be computed on this machine."""

    def scores(
        self, answers: Sequence[Answer], labels: Labels, truths: Sequence[GroundTruth], quick: bool
    ) -> Scores:
        """Returns the metrics by name. `quick` omits the metrics too slow for validation."""

    def resampled(self, answers: Sequence[Answer], labels: Labels) -> dict[str, np.ndarray]:
        """Returns the main metrics on each bootstrap resampling of the examples."""

    def results(self, answers: Sequence[Answer], examples: "Prepared") -> list[dict[str, Any]]:
        """Returns the entries that `eval --results` writes."""

    def mistakes(self, answers: Sequence[Answer], labels: Labels) -> list[int]:
        """Returns the indices of the answers that count as wrong."""

    def differences(
        self, text: str, tokens: Sequence[str], labels: Sequence[str]
    ) -> list[MarkedText]:
        """Returns a text and then the labels to show beside it, with the differences marked."""

    def use_synthetic_data(self, config: ConfigDict) -> str:
        """Changes a config that names no data to use synthetic data, if there is a suitable kind.

        Returns a description of that data, or an empty string if the config is unchanged.
        """
