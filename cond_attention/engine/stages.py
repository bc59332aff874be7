"""The stages of a run. A reader has one, or two if it has a locator."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from cond_attention.errors import InputError


class Stage(NamedTuple):
    name: str
    steps: range
    rate: float = 1.0  # Times optimizer.learning_rate, for all but the encoder.
    encoder_rate: float = 1.0  # At 0 the encoder is frozen, and the input is its cached features.
    model: dict[str, Any] = {}  # noqa: RUF012  # Replaces these keys of config.model.
    objective: str = "cross_entropy"  # Or "self_critical", or "locate".

    def rate_of(self, group: str) -> float:
        if (group == "locator") != (self.objective == "locate"):
            return 0.0
        return self.encoder_rate if group == "encoder" else self.rate


def _active(config: ConfigDict) -> list[tuple[float, Stage]]:
    """Each stage, as yet without steps, and its share of them."""
    none = range(0)
    if config.task == "reading":
        if not config.locator.name:
            return [(1, Stage("", none))]
        share = config.locator.share
        return [
            (share, Stage("locate", none, objective="locate")),
            (1 - share, Stage("read", none)),
        ]
    unconditional = {"conditional": False} if "conditional" in config.model else {}
    stages = []
    for name, stage in sorted(config.stages.items()):
        model = {} if stage.conditional else unconditional
        rates = stage.rate, stage.encoder_rate
        stages.append((stage.share, Stage(name, none, *rates, model, stage.objective)))
    return [(share, stage) for share, stage in stages if share]


def share_out(config: ConfigDict) -> list[int]:
    """The step at which each stage starts. A run keeps this from its first start."""
    shares = [share for share, _ in _active(config)]
    if not shares:
        raise InputError("Every stage has a share of 0; raise stages.stage1.share.")
    starts = [round(config.train.steps * sum(shares[:i]) / sum(shares)) for i in range(len(shares))]
    if len({*starts, config.train.steps}) <= len(shares):
        raise InputError(f"train.steps is {config.train.steps}: too few for each stage to get one.")
    return starts


def fewest_steps(config: ConfigDict) -> int:
    """Enough for each stage to get one."""
    shares = [share for share, _ in _active(config)]
    return math.ceil(sum(shares) / min(shares))


def steps_for(config: ConfigDict, images: int) -> int:
    """Those of `train.epochs` passes over the training images."""
    steps = math.ceil(config.train.epochs * images / config.train.batch_size)
    return max(steps, fewest_steps(config))


def plan(config: ConfigDict, starts: Sequence[int]) -> list[Stage]:
    if config.train.steps <= starts[-1]:
        raise InputError(
            f"This run's last stage starts after step {starts[-1]}; raise train.steps."
        )
    spans = [range(*ends) for ends in itertools.pairwise([*starts, config.train.steps])]
    return [
        stage._replace(steps=steps)
        for (_, stage), steps in zip(_active(config), spans, strict=True)
    ]
