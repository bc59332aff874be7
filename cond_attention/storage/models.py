"""Opens what the commands call MODEL: a workdir or an exported folder."""

import os

from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage.exports import WEIGHTS_FILE, read_weights
from cond_attention.storage.files import location
from cond_attention.storage.spec import Spec, read_spec
from cond_attention.storage.trees import Named, nest, to_named


def read_model(model: str | os.PathLike[str]) -> tuple[Spec, Named]:
    folder = location(model)
    spec = read_spec(folder)
    if (folder / WEIGHTS_FILE).exists():
        return spec, read_weights(folder)

    from cond_attention.storage.workdir import Workdir  # Spares an export Orbax's slow import.

    workdir = Workdir(folder)
    checkpoint = workdir.best.newest()
    if checkpoint is None and (checkpoint := workdir.latest.newest()):
        note(f"{folder} has no validated checkpoint; using the latest, step {checkpoint.step}.")
    if checkpoint is None:
        raise InputError(f"{folder} has no whole checkpoint and no {WEIGHTS_FILE}; train it first.")
    return spec.with_model(checkpoint.info["model"]), to_named(nest(checkpoint.arrays)["variables"])
