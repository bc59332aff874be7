"""Loads PyTorch weights and their preprocessing settings from the model hub or a local path."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from jaxtyping import PyTree

from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage.files import absolute, read_json
from cond_attention.storage.hub import describe_failure
from cond_attention.storage.hub_tensors import download_tensors
from cond_attention.storage.trees import from_named, named_leaves

# (regex, replacement) pairs that turn the names in a weights file into an encoder's own names.
NameSubstitutions = Sequence[tuple[str, str]]
_WEIGHTS_FILE = "model.safetensors"
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?")
# Repositories whose file has a text tower too. At a pinned commit, only one tower is downloaded.
_TWO_TOWERS = re.compile(r"google/siglip2-base-patch16-224@[0-9a-f]{40}")
_TORCH_LEAF_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "mean": "running_mean",
    "var": "running_var",
}
# Arrays that an encoder may leave unused: those renamed to "", heads, and batch norm's counters.
_UNUSED = re.compile(r"|(fc|head|pre_logits)_.*|.*num_batches_tracked")


class DownloadError(InputError):
    """A file could not be downloaded from the model hub."""


def find_weights(source: str, tower: str = "vision_model") -> Path:
    """Returns the path of the weights file.

    `source` is the file itself, a folder that holds it, or a hub name, which is downloaded once.
    If the hub's file has two towers, the returned file may have only `tower`.
    """
    path = _fetch_tower(source, tower) or fetch(source, _WEIGHTS_FILE)
    if path is None:
        raise InputError(
            f"{source} does not exist or has no {_WEIGHTS_FILE}; correct encoder.weights."
        )
    return path


def pin_revision(source: str) -> str | None:
    """Returns "NAME@COMMIT" for a hub name, with the locally cached commit, or None for a path."""
    match = _match_hub_name(source)
    return f"{match[1]}@{find_weights(source).parent.name}" if match else None


def _match_hub_name(source: str) -> re.Match[str] | None:
    """Matches `source` as (repository, revision), unless a local path of that name exists."""
    return None if absolute(source).exists() else _HUB_NAME.fullmatch(source)


def _fetch_tower(source: str, tower: str) -> Path | None:
    """Returns a file with one tower of `source`, or None if the whole file is to be used."""
    import huggingface_hub as hub

    if not _TWO_TOWERS.fullmatch(source):
        return None
    repository, commit = source.split("@")
    if isinstance(hub.try_to_load_from_cache(repository, _WEIGHTS_FILE, None, commit), str):
        return None
    try:
        return download_tensors(repository, commit, _WEIGHTS_FILE, prefix=tower)
    except OSError as error:  # The errors of `requests` are of this type too.
        raise _download_error(source, _WEIGHTS_FILE, error) from error


def _download_error(source: str, name: str, error: Exception) -> DownloadError:
    return DownloadError(
        f"Could not download {source}: {describe_failure(error)}. Or set encoder.weights to a "
        f"folder that holds its {name}, or choose another encoder.name."
    )


def fetch(source: str, name: str) -> Path | None:
    """Returns the local path of the file `name` of `source`, or None if there is no such file.

    A file on the hub is downloaded unless it is cached. If `source` is a weights file, other files
    are looked for beside it.
    """
    match = _match_hub_name(source)
    if not match:
        path = absolute(source)
        if path.is_dir():
            path = path / name
        elif name != _WEIGHTS_FILE:
            path = path.with_name(name)
        return path if path.is_file() else None

    import huggingface_hub as hub

    repository, revision = match.groups()
    cached_weights = hub.try_to_load_from_cache(repository, _WEIGHTS_FILE, None, revision)
    if isinstance(cached_weights, str):
        # Stay on the cached commit, because fetching a newer one would hide the cached weights.
        revision = Path(cached_weights).parent.name
    # A cached result that is not a string records that the repository has no such file.
    if cached := hub.try_to_load_from_cache(repository, name, revision=revision):
        return Path(cached) if isinstance(cached, str) else None
    if name == _WEIGHTS_FILE:
        note(f"Downloading {repository} from the model hub, once.")
    try:
        return Path(hub.hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # The exception types depend on the hub client's HTTP library.
        absent = isinstance(error, hub.errors.EntryNotFoundError)
        offline = isinstance(error, hub.errors.LocalEntryNotFoundError)
        if absent and not offline:
            return None
        raise _download_error(source, name, error) from error


def preprocessing(source: str) -> dict[str, Any]:
    """Returns the input mean, standard deviation and size that the weights were trained with.

    The values come from timm's config.json or Transformers' preprocessor_config.json, and are
    returned under this package's config keys. Values that the file does not give are left out.
    """
    path = fetch(source, "config.json")
    try:
        settings = read_json(path).get("pretrained_cfg") if path else None
        if settings:
            mean, std = settings.get("mean"), settings.get("std")
            size = settings.get("input_size", ())[1:]
        else:
            path = fetch(source, "preprocessor_config.json")
            settings = read_json(path) if path else {}
            mean, std = settings.get("image_mean"), settings.get("image_std")
            size = settings.get("crop_size") or settings.get("size") or ()
        if isinstance(size, dict):
            size = size.get("shortest_edge") or (size["height"], size["width"])
        sides = np.resize(size, 2).astype(int).tolist()
        mean_and_std = (
            x is not None and tuple(np.resize(x, 3).astype(float).tolist()) for x in (mean, std)
        )
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{path} does not describe the input as timm would; repair it.") from error
    keys = "encoder.mean", "encoder.std", "data.height", "data.width"
    return {key: value for key, value in zip(keys, [*mean_and_std, *sides], strict=True) if value}


def load_weights(
    source: str, like: PyTree, names: NameSubstitutions = (), tower: str = "vision_model"
) -> PyTree:
    """Loads an encoder's variables into a pytree with the structure and shapes of `like`.

    Raises `InputError` if the file lacks a variable, has one with the wrong shape, or has layers
    that the encoder lacks.
    """

    def translate(key: str) -> str:
        key = key.replace(".", "_")
        for pattern, replacement in names:
            key = re.sub(pattern, replacement, key)
        return key

    path = find_weights(source, tower)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            remaining_keys = {translate(key): key for key in file.keys()}  # noqa: SIM118
            arrays = {}
            for name, expected in named_leaves(like).items():
                _, *layer, leaf = name.split("/")
                key = remaining_keys.pop("_".join([*layer, _TORCH_LEAF_NAMES.get(leaf, leaf)]))
                array = file.get_tensor(key).astype(np.float32)
                # PyTorch's kernels are (out, in, ...), whereas Flax's are (..., in, out).
                axes = (*range(2, array.ndim), 1, 0) if leaf == "kernel" else range(array.ndim)
                array = array.transpose(axes)
                if array.shape != (1,) * (array.ndim - expected.ndim) + expected.shape:
                    raise KeyError(name)
                arrays[name] = array.reshape(expected.shape)
            if extra := [key for key in remaining_keys if not _UNUSED.fullmatch(key)]:
                # Without this check a deeper network's weights would load, because they include
                # every layer of a shallower network.
                raise KeyError(extra[0])
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged or not safetensors; download it again.") from error
    except KeyError as error:
        raise InputError(
            f"{path} does not fit this encoder, at {error}; "
            "make encoder.name and encoder.weights agree."
        ) from error
    return from_named(arrays, like)
