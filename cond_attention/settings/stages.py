"""The stages of a run. A config without `stages` has one, which trains everything."""

import itertools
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

    def rate_of(self, group: str) -> float:
        return self.encoder_rate if group == "encoder" else self.rate


def _active(config: ConfigDict) -> list[tuple[str, ConfigDict]]:
    return [
        (name, stage) for name, stage in sorted(config.get("stages", {}).items()) if stage.share
    ]


def share_out(config: ConfigDict) -> list[int]:
    """The step at which each stage starts. A run keeps this from its first start."""
    shares = [stage.share for _, stage in _active(config)] if "stages" in config else [1]
    if not shares:
        raise InputError("Every stage has a share of 0; raise stages.stage1.share.")
    starts = [round(config.train.steps * sum(shares[:i]) / sum(shares)) for i in range(len(shares))]
    if len({*starts, config.train.steps}) <= len(shares):
        raise InputError(f"train.steps is {config.train.steps}: too few for each stage to get one.")
    return starts


def plan(config: ConfigDict, starts: Sequence[int]) -> list[Stage]:
    if config.train.steps <= starts[-1]:
        raise InputError(
            f"This run's last stage starts after step {starts[-1]}; raise train.steps."
        )
    spans = [range(*ends) for ends in itertools.pairwise([*starts, config.train.steps])]
    if "stages" not in config:
        return [Stage("", spans[0])]
    unconditional = {"conditional": False} if "conditional" in config.model else {}
    return [
        Stage(
            name, steps, stage.rate, stage.encoder_rate, {} if stage.conditional else unconditional
        )
        for (name, stage), steps in zip(_active(config), spans, strict=True)
    ]
