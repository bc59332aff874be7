"""From the outcomes of a row's seeds to a figure with an interval, and to a verdict on two rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from cond_attention.tables.outcomes import Outcome

Seeds = Sequence[Outcome]  # A row's outcomes.
Interval = tuple[float, float]


class Estimate(NamedTuple):
    mean: float  # Over the seeds, times 100.
    interval: Interval | None  # 95%, over resamplings of the test images.


class Difference(NamedTuple):
    by_seed: list[float]
    over_images: Interval
    over_seeds: Interval | None  # Student's t, 95%.

    @property
    def verdict(self) -> str:
        """Yes or no only if neither other test images nor other seeds would likely change it."""
        if self.over_seeds and min(self.over_images[0], self.over_seeds[0]) > 0:
            return "yes"
        if self.over_seeds and max(self.over_images[1], self.over_seeds[1]) < 0:
            return "no, it is worse"
        return "can't tell"


def _of(outcomes: Seeds, kind: str, metric: str) -> np.ndarray:
    return 100 * np.array([outcome[kind][metric] for outcome in outcomes])


def _middle(resampled: np.ndarray) -> Interval:
    low, high = np.percentile(resampled.mean(axis=0), [2.5, 97.5])
    return float(low), float(high)


def estimate(outcomes: Seeds, metric: str) -> Estimate | None:
    if not outcomes or any(metric not in outcome["scores"] for outcome in outcomes):
        return None
    resampled = metric in outcomes[0]["resampled"]
    interval = _middle(_of(outcomes, "resampled", metric)) if resampled else None
    return Estimate(float(_of(outcomes, "scores", metric).mean()), interval)


def difference(first: Seeds, second: Seeds, metric: str) -> Difference | None:
    """Paired twice: a seed gives both rows the same batches, and both meet the same resamplings."""
    count = min(len(first), len(second))
    same_test = count and first[0]["data"]["test"] == second[0]["data"]["test"]
    if not (same_test and metric in first[0]["resampled"]):
        return None
    by_seed, resampled = (
        _of(first[:count], kind, metric) - _of(second[:count], kind, metric)
        for kind in ("scores", "resampled")
    )
    over_seeds = None
    if count > 1:
        reach = stats.t.ppf(0.975, count - 1) * by_seed.std(ddof=1) / count**0.5
        over_seeds = float(by_seed.mean() - reach), float(by_seed.mean() + reach)
    return Difference(by_seed.tolist(), _middle(resampled), over_seeds)
