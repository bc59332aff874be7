"""The stages of a training run, and how the run's steps are divided among them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cond_attention.errors import InputError


class Stage(NamedTuple):
    """A phase of training, with its own learning rates, objective and model settings.

    A "part" is a top-level group of the parameters, such as "encoder". The `repr` of a stage, with
    its field names, goes into the hash under which a shared stage is stored.
    """

    name: str = ""
    share: float = 1.0  # Its share of the steps, relative to the other stages.
    trains: str = ""  # What the stage trains, in words for messages.
    rate: float = 1.0  # A multiplier of optimizer.learning_rate.
    rates: Mapping[str, float] = {}  # Replaces `rate` for these parts. A part at 0 is frozen.
    only: str = ""  # If set, only this part is trained, and all others are frozen.
    objective: str = ""  # The name of the objective, for a task that has several.
    model: Mapping[str, Any] = {}  # Values that override keys of config.model in this stage.
    unused: Sequence[str] = ()  # Config keys that have no effect on this stage.
    steps: range = range(0)  # The stage's steps within the run, which `plan` fills in.

    def rate_of(self, part: str) -> float:
        """Returns a part's learning rate multiplier, which is 0 if the part is frozen."""
        return self.rates.get(part, self.rate) if self.only in ("", part) else 0.0


def fewest_steps(stages: Sequence[Stage]) -> int:
    """Returns a number of steps that is just enough for the smallest share to get one step."""
    return math.ceil(sum(stage.share for stage in stages) / min(stage.share for stage in stages))


def plan(stages: Sequence[Stage], steps: int, starts: Sequence[int] = ()) -> list[Stage]:
    """Returns the stages with their `steps` filled in, in proportion to their shares.

    A resumed run passes the `starts` that it stored, so a change in the total number of steps
    affects only its last stage.
    """
    if not starts:
        shares = [stage.share for stage in stages]
        starts = [round(steps * sum(shares[:i]) / sum(shares)) for i in range(len(shares))]
        if len({*starts, steps}) <= len(shares):
            raise InputError(f"train.steps is {steps}: too few for each stage to get one.")
    if steps <= starts[-1]:
        raise InputError(
            f"This run's last stage starts after step {starts[-1]}; raise train.steps."
        )
    step_ranges = itertools.starmap(range, itertools.pairwise([*starts, steps]))
    return [
        stage._replace(steps=step_range)
        for stage, step_range in zip(stages, step_ranges, strict=True)
    ]
