"""The stages of a run, and how they share its steps."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cond_attention.errors import InputError


class Stage(NamedTuple):
    name: str = ""
    share: float = 1.0  # Of the steps, relative to the other stages.
    trains: str = ""  # For messages.
    rate: float = 1.0  # Times optimizer.learning_rate.
    rates: Mapping[str, float] = {}  # For the parts that differ. At 0 one is frozen.
    only: str = ""  # The one part that trains, if all others are frozen.
    objective: str = ""  # For a task that has several.
    model: Mapping[str, Any] = {}  # Replaces these keys of config.model.
    unused: Sequence[str] = ()  # Config keys that have no effect on it.
    steps: range = range(0)

    def rate_of(self, part: str) -> float:
        return self.rates.get(part, self.rate) if self.only in ("", part) else 0.0


def fewest_steps(stages: Sequence[Stage]) -> int:
    """Enough for each stage to get one."""
    return math.ceil(sum(stage.share for stage in stages) / min(stage.share for stage in stages))


def plan(stages: Sequence[Stage], steps: int, starts: Sequence[int] = ()) -> list[Stage]:
    """Gives each its steps. A run keeps the `starts` that it had at first."""
    if not starts:
        shares = [stage.share for stage in stages]
        starts = [round(steps * sum(shares[:i]) / sum(shares)) for i in range(len(shares))]
        if len({*starts, steps}) <= len(shares):
            raise InputError(f"train.steps is {steps}: too few for each stage to get one.")
    if steps <= starts[-1]:
        raise InputError(
            f"This run's last stage starts after step {starts[-1]}; raise train.steps."
        )
    spans = itertools.starmap(range, itertools.pairwise([*starts, steps]))
    return [stage._replace(steps=span) for stage, span in zip(stages, spans, strict=True)]
