"""Opens what the commands call MODEL: a workdir, a local or hub export, or a bundled model."""

import os

from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage.bundled import bundled_folder
from cond_attention.storage.exports import WEIGHTS_FILE, read_weights
from cond_attention.storage.files import Location, PathLike, location
from cond_attention.storage.hub import download, is_on_hub
from cond_attention.storage.local_paths import split_paths, with_paths
from cond_attention.storage.spec import CONFIG_FILE, Spec, read_spec
from cond_attention.storage.trees import NamedArrays, nest, to_named


def find_model(model: PathLike) -> Location:
    """Returns a model's folder, after downloading the model if it is on the hub.

    A user's own model takes precedence over a bundled model of the same name.
    """
    if is_on_hub(model):
        return download(model)
    folder = location(model)
    if (folder / CONFIG_FILE).exists():
        return folder
    return bundled_folder(os.fspath(model)) or folder


def model_spec(model: PathLike) -> tuple[Location, Spec]:
    """Returns a model's folder and spec, without reading its weights."""
    folder = find_model(model)
    spec = read_spec(folder)
    if is_on_hub(model):
        # Drop its paths, because a stranger's config must not choose which local files are opened.
        return folder, split_paths(spec)[0]
    return folder, with_paths(folder, spec)


def read_model(model: PathLike) -> tuple[Spec, NamedArrays]:
    """Returns a model's spec and weights.

    A workdir gives its best checkpoint, or its latest if no checkpoint has been validated.
    """
    folder, spec = model_spec(model)
    if (folder / WEIGHTS_FILE).exists():
        return spec, read_weights(folder, spec)

    # This is imported late, so that loading an export does not wait for Orbax's slow import.
    from cond_attention.storage.workdir import Workdir

    workdir = Workdir(folder)
    checkpoint = workdir.best.newest()
    if checkpoint is None:
        checkpoint = workdir.latest.newest()
        if checkpoint:
            note(f"{folder} has no validated checkpoint; using the latest, step {checkpoint.step}.")
    if checkpoint is None:
        raise InputError(f"{folder} has no whole checkpoint and no {WEIGHTS_FILE}; train it first.")
    spec = spec._replace(scores=workdir.scores(spec.config.train.steps))
    return spec.with_model(checkpoint.info["model"]), to_named(nest(checkpoint.arrays)["variables"])
