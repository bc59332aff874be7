"""Computes a row's mean score with its interval, and the paired difference between two rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from cond_attention.tables.outcomes import Outcome

SeedOutcomes = Sequence[Outcome]  # A row's outcomes, one for each seed.
Interval = tuple[float, float]


class Estimate(NamedTuple):
    """A row's score in one metric, times 100."""

    mean: float  # The mean over seeds.
    interval: Interval | None  # The 95% bootstrap interval over the test images.


class Difference(NamedTuple):
    """How far one row's score is above another's, times 100."""

    by_seed: list[float]
    over_images: Interval  # The 95% bootstrap interval over the test images.
    over_seeds: Interval | None  # Student's 95% t interval, or None if there is only one seed.

    @property
    def verdict(self) -> str:
        """Says whether the first row beats the second.

        The answer is yes or no only if both intervals exclude zero, so that neither other test
        images nor other seeds would be likely to change it.
        """
        if self.over_seeds and min(self.over_images[0], self.over_seeds[0]) > 0:
            return "yes"
        if self.over_seeds and max(self.over_images[1], self.over_seeds[1]) < 0:
            return "no, it is worse"
        return "can't tell"


def _percentages(outcomes: SeedOutcomes, kind: str, metric: str) -> np.ndarray:
    """Returns each outcome's "scores" or "resampled" values of a metric, times 100."""
    return 100 * np.array([outcome[kind][metric] for outcome in outcomes])


def _bootstrap_interval(resampled: np.ndarray) -> Interval:
    """Returns the 95% interval of the mean over seeds, for an array of (seeds, resamplings)."""
    low, high = np.percentile(resampled.mean(axis=0), [2.5, 97.5])
    return float(low), float(high)


def estimate(outcomes: SeedOutcomes, metric: str) -> Estimate | None:
    """Returns a row's mean and interval, or None if it has no outcomes or one lacks the metric."""
    if not outcomes or any(metric not in outcome["scores"] for outcome in outcomes):
        return None
    interval = None
    if metric in outcomes[0]["resampled"]:
        interval = _bootstrap_interval(_percentages(outcomes, "resampled", metric))
    return Estimate(float(_percentages(outcomes, "scores", metric).mean()), interval)


def difference(first: SeedOutcomes, second: SeedOutcomes, metric: str) -> Difference | None:
    """Returns the first row's score minus the second's, or None if they cannot be compared.

    The comparison is paired in two ways. A seed gives both rows the same batches, and both rows are
    scored on the same resamplings of the test images.
    """
    count = min(len(first), len(second))
    same_test = count and first[0]["data"]["test"] == second[0]["data"]["test"]
    if not (same_test and metric in first[0]["resampled"]):
        return None
    by_seed, resampled = (
        _percentages(first[:count], kind, metric) - _percentages(second[:count], kind, metric)
        for kind in ("scores", "resampled")
    )
    over_seeds = None
    if count > 1:
        half_width = stats.t.ppf(0.975, count - 1) * by_seed.std(ddof=1) / count**0.5
        over_seeds = float(by_seed.mean() - half_width), float(by_seed.mean() + half_width)
    return Difference(by_seed.tolist(), _bootstrap_interval(resampled), over_seeds)
