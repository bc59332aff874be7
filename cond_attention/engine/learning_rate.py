"""Chooses a learning rate that suits the optimiser and the batch size, unless the user gave one."""

import math
from typing import NamedTuple

from ml_collections import ConfigDict

from cond_attention.runtime.console import note, say
from cond_attention.settings.config import Config


class _RateRange(NamedTuple):
    """The range of learning rates that are plausible for an optimiser, and its usual one."""

    lowest: float
    usual: float
    highest: float


# SGD needs a far higher learning rate than Adam and Muon, because only they normalise updates.
_RATE_RANGES = {
    "adam": _RateRange(1e-6, 3e-4, 1e-2),
    "muon": _RateRange(1e-6, 1e-3, 1e-2),
    "sgd": _RateRange(4e-3, 2e-2, 1.0),
}


def choose_learning_rate(config: Config) -> None:
    """Adapts the config's learning rate to the optimiser and the batch size of a new run."""
    if config.is_given("optimizer.learning_rate"):
        return
    optimizer = config.optimizer
    rates = _RATE_RANGES[optimizer.get("name", "adam")]
    if not rates.lowest <= optimizer.learning_rate <= rates.highest:
        optimizer.learning_rate = rates.usual
    if optimizer.base_batch_size:
        factor = math.sqrt(config.train.batch_size / optimizer.base_batch_size)
        optimizer.learning_rate = min(optimizer.learning_rate * factor, rates.highest)


def announce_learning_rate(optimizer: ConfigDict) -> None:
    """Prints the optimiser and its learning rate, with a warning if that is implausible."""
    name = optimizer.get("name", "adam")
    rates = _RATE_RANGES[name]
    rate = optimizer.learning_rate
    say(f"Optimiser: {name}, learning rate {rate:.3g}")
    if not rates.lowest <= rate <= rates.highest:
        note(
            f"Warning: that learning rate is very {'low' if rate < rates.lowest else 'high'} for "
            f"{name}, which usually takes about {rates.usual:g}. Check optimizer.name and "
            "optimizer.learning_rate."
        )
