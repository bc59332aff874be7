"""Opens what the commands call MODEL: a workdir, an export here or on the hub, or a bundled one."""

import os
from pathlib import Path

from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage.exports import WEIGHTS_FILE, read_weights
from cond_attention.storage.files import Location, PathLike, location
from cond_attention.storage.hub import download, is_on_hub
from cond_attention.storage.own_paths import split_paths, with_paths
from cond_attention.storage.spec import CONFIG_FILE, Spec, read_spec
from cond_attention.storage.trees import Named, nest, to_named

_BUNDLED = Path(__file__).resolve().parents[1] / "bundled"


def find_model(model: PathLike) -> Location:
    """A model of the user's own goes before a bundled one of the same name."""
    if is_on_hub(model):
        return download(model)
    folder, bundled = location(model), {path.name: path for path in _BUNDLED.glob("*")}
    if (folder / CONFIG_FILE).exists():
        return folder
    return bundled.get(os.fspath(model).replace("_", "-"), folder)


def terms_of(model: str) -> list[str]:
    """A bundled model's, which carry over to those that are tuned from it."""
    named = (
        path for path in _BUNDLED.glob("*/TERMS*") if path.parent.name == model.replace("_", "-")
    )
    return [path.read_text("utf-8") for path in named]


def read_model(model: PathLike) -> tuple[Spec, Named]:
    folder = find_model(model)
    spec = read_spec(folder)
    if (folder / WEIGHTS_FILE).exists():
        # A stranger's config must not choose what is opened here.
        spec = split_paths(spec)[0] if is_on_hub(model) else with_paths(folder, spec)
        return spec, read_weights(folder)

    from cond_attention.storage.workdir import Workdir  # Spares an export Orbax's slow import.

    workdir = Workdir(folder)
    checkpoint = workdir.best.newest()
    if checkpoint is None and (checkpoint := workdir.latest.newest()):
        note(f"{folder} has no validated checkpoint; using the latest, step {checkpoint.step}.")
    if checkpoint is None:
        raise InputError(f"{folder} has no whole checkpoint and no {WEIGHTS_FILE}; train it first.")
    spec = spec._replace(scores=workdir.scores(spec.config.train.steps))
    return spec.with_model(checkpoint.info["model"]), to_named(nest(checkpoint.arrays)["variables"])
