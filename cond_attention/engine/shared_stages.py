"""Trains an early stage once for all the runs that begin with it."""

import contextlib
import json
from collections.abc import Callable, Sequence

from jaxtyping import PyTree

from cond_attention.data.records import digest
from cond_attention.errors import InputError
from cond_attention.runtime.console import say
from cond_attention.settings.loading import flatten
from cond_attention.settings.stages import Stage
from cond_attention.storage.checkpoints import Checkpoints
from cond_attention.storage.files import Location
from cond_attention.storage.locks import lease
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import nest

_LATER = ("stages.", "decode.", "train.steps")  # The stages say all that matters of these.
_MASK_KEYS = ("model.conditional", "model.ngram", "model.transfer")


class SharedStages:
    """A step depends only on the seed and its number, so sharing changes no result."""

    def __init__(self, folder: Location | None) -> None:
        self._folder = folder

    def once(self, spec: Spec, stages: Sequence[Stage], train: Callable[[], PyTree]) -> PyTree:
        """The variables after the last of these stages."""
        if self._folder is None:
            return train()
        folder = self._folder / _key(spec, stages)
        if stored := Checkpoints(folder).newest():
            say(f"{stages[-1].name} is shared with an earlier run.")
            return nest(stored.arrays)["variables"]
        variables = train()
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(lease(folder))
            except InputError:  # Another job is storing the same stage.
                return variables
            Checkpoints(folder).save(stages[-1].steps.stop, {"variables": variables})
        return variables


def _key(spec: Spec, stages: Sequence[Stage]) -> str:
    masked = any(spec.with_model(stage.model).config.model.get("conditional") for stage in stages)
    ignored = _LATER if masked else _LATER + _MASK_KEYS
    settings = {k: v for k, v in flatten(spec.config).items() if not k.startswith(ignored)}
    return digest([(json.dumps(settings, sort_keys=True), spec.labels, list(stages))])
