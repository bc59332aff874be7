"""Opens what the commands call MODEL: a workdir, an export here or on the hub, or a bundled one."""

import os

from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage.bundled import bundled_folder
from cond_attention.storage.exports import WEIGHTS_FILE, read_weights
from cond_attention.storage.files import Location, PathLike, location
from cond_attention.storage.hub import download, is_on_hub
from cond_attention.storage.own_paths import split_paths, with_paths
from cond_attention.storage.spec import CONFIG_FILE, Spec, read_spec
from cond_attention.storage.trees import NamedArrays, nest, to_named


def find_model(model: PathLike) -> Location:
    """A model of the user's own goes before a bundled one of the same name."""
    if is_on_hub(model):
        return download(model)
    if ((folder := location(model)) / CONFIG_FILE).exists():
        return folder
    return bundled_folder(os.fspath(model)) or folder


def model_spec(model: PathLike) -> tuple[Location, Spec]:
    spec = read_spec(folder := find_model(model))
    # A stranger's config must not choose what is opened here.
    return folder, split_paths(spec)[0] if is_on_hub(model) else with_paths(folder, spec)


def read_model(model: PathLike) -> tuple[Spec, NamedArrays]:
    folder, spec = model_spec(model)
    if (folder / WEIGHTS_FILE).exists():
        return spec, read_weights(folder, spec)

    from cond_attention.storage.workdir import Workdir  # Spares an export Orbax's slow import.

    workdir = Workdir(folder)
    checkpoint = workdir.best.newest()
    if checkpoint is None and (checkpoint := workdir.latest.newest()):
        note(f"{folder} has no validated checkpoint; using the latest, step {checkpoint.step}.")
    if checkpoint is None:
        raise InputError(f"{folder} has no whole checkpoint and no {WEIGHTS_FILE}; train it first.")
    spec = spec._replace(scores=workdir.scores(spec.config.train.steps))
    return spec.with_model(checkpoint.info["model"]), to_named(nest(checkpoint.arrays)["variables"])
