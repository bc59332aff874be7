"""Trains an early stage once, and shares the result among all the runs that begin with it."""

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

# Config keys with these prefixes are left out of a shared stage's hash. Any effect that they have
# on its weights shows in the `Stage`s themselves, which are hashed.
_IGNORED_PREFIXES = ("stages.", "decode.", "train.steps")


def shared_stage(
    shared_folder: Location, spec: Spec, stages: Sequence[Stage], train: Callable[[], PyTree]
) -> PyTree:
    """Returns the variables after these stages, from `shared_folder` or by calling `train`.

    The result is stored under a hash of the settings and the stages. Runs can share it because a
    step's batch and random numbers depend only on the seed and the step number.
    """
    unused = set.intersection(*(set(stage.unused) for stage in stages))
    settings = sorted(
        (key, value)
        for key, value in flatten(spec.config).items()
        if not (key.startswith(_IGNORED_PREFIXES) or key in unused)
    )
    folder = shared_folder / digest([(settings, [stage._replace(share=0) for stage in stages])])
    if stored := Checkpoints(folder).newest():
        say(f"{stages[-1].name} is shared with an earlier run.")
        return nest(stored.arrays)["variables"]
    variables = train()
    # A busy folder means that another job is storing the same stage.
    with contextlib.suppress(BusyError), lease(folder):
        Checkpoints(folder).save(stages[-1].steps.stop, {"variables": variables})
    return variables
