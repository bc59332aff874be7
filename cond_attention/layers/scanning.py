"""The `nn.scan` with which every recurrent model loops over time."""

from typing import Any

import flax.linen as nn
from flax.core import DenyList
from flax.typing import Out


def scan_steps(step: Any, updates_batch_stats: bool = False, **options: Any) -> Any:
    """Scans a module or a method with shared weights, and with fresh dropout at each step.

    What a step records with `sow` or `capture_intermediates` is stacked, with time as the first
    axis. The `options` go to `nn.scan`.
    """
    shared = ("params", "batch_stats")
    return nn.scan(
        step,
        variable_axes={DenyList(shared): Out(0)},
        variable_broadcast="params" if updates_batch_stats else shared,
        variable_carry="batch_stats" if updates_batch_stats else False,
        split_rngs={"params": False, "dropout": True},
        **options,
    )
