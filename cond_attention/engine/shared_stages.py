"""Trains an early stage once for all the runs that begin with it."""

import contextlib
from collections.abc import Callable, Sequence

from jaxtyping import PyTree

from cond_attention.data.records import digest
from cond_attention.engine.stages import Stage
from cond_attention.runtime.console import say
from cond_attention.settings.config import flatten
from cond_attention.storage.checkpoints import Checkpoints
from cond_attention.storage.files import Location
from cond_attention.storage.locks import BusyError, lease
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import nest

_LATER = ("stages.", "decode.", "train.steps")  # The stages say all that matters of these.


def shared_stage(
    home: Location, spec: Spec, stages: Sequence[Stage], train: Callable[[], PyTree]
) -> PyTree:
    """The variables after these stages. A step depends only on the seed and its number."""
    unused = set.intersection(*(set(stage.unused) for stage in stages))
    flat = flatten(spec.config).items()
    settings = sorted((k, v) for k, v in flat if not (k.startswith(_LATER) or k in unused))
    folder = home / digest([(settings, [stage._replace(share=0) for stage in stages])])
    if stored := Checkpoints(folder).newest():
        say(f"{stages[-1].name} is shared with an earlier run.")
        return nest(stored.arrays)["variables"]
    variables = train()
    with contextlib.suppress(BusyError), lease(folder):  # Another job is storing the same stage.
        Checkpoints(folder).save(stages[-1].steps.stop, {"variables": variables})
    return variables
