"""PyTorch's weights from the model hub or a folder, and the input that they were trained on."""

import contextlib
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
from cond_attention.storage.hub import failure
from cond_attention.storage.trees import from_named, named_leaves

Names = Sequence[tuple[str, str]]  # Patterns in a file's names, and what we have in their place.
_FILE = "model.safetensors"
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?")
_SIZES = {"google/siglip2-base-patch16-224": ", a file of 1.4 GiB,"}  # To be warned of.
_LEAVES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
_UNUSED = re.compile(r"|(fc|head|pre_logits)_.*|.*num_batches_tracked")


class DownloadError(InputError):
    pass


def find_weights(source: str) -> Path:
    """A file, a folder that holds one, or a hub name, which is downloaded once."""
    path = _fetch(source, _FILE)
    if path is None:
        raise InputError(f"{source} does not exist or has no {_FILE}; correct encoder.weights.")
    return path


def pinned(source: str) -> str | None:
    """A hub name with the commit that it stands for here. None for a path."""
    named = _on_hub(source)
    return f"{named[1]}@{find_weights(source).parent.name}" if named else None


def has_array(source: str, name: str) -> bool:
    with (
        contextlib.suppress(safetensors.SafetensorError),  # `load_weights` says so.
        safetensors.safe_open(find_weights(source), "numpy") as file,
    ):
        return name in file.keys()  # noqa: SIM118
    return False


def _on_hub(source: str) -> re.Match[str] | None:
    return None if absolute(source).exists() else _HUB_NAME.fullmatch(source)


def _fetch(source: str, name: str) -> Path | None:
    if not (named := _on_hub(source)):
        path = absolute(source)
        path = path / name if path.is_dir() else path if name == _FILE else path.with_name(name)
        return path if path.is_file() else None

    import huggingface_hub as hub

    repository, revision = named.groups()
    if isinstance(weights := hub.try_to_load_from_cache(repository, _FILE, None, revision), str):
        revision = Path(weights).parent.name  # A newer commit would hide the cached weights.
    # The cache may also know that the file is absent.
    if cached := hub.try_to_load_from_cache(repository, name, revision=revision):
        return Path(cached) if isinstance(cached, str) else None
    if name == _FILE:
        note(f"Downloading {repository}{_SIZES.get(repository, '')} from the model hub, once.")
    try:
        return Path(hub.hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # Its errors depend on the HTTP library of the day.
        absent, offline = hub.errors.EntryNotFoundError, hub.errors.LocalEntryNotFoundError
        if isinstance(error, absent) and not isinstance(error, offline):
            return None
        raise DownloadError(
            f"Could not download {source}: {failure(error)}. Or set encoder.weights to a folder "
            f"that holds its {name}, or choose another encoder.name."
        ) from error


def preprocessing(source: str) -> dict[str, Any]:
    """As config keys, what timm's config.json or Transformers' preprocessor_config.json states."""
    path = _fetch(source, "config.json")
    try:
        if stated := read_json(path).get("pretrained_cfg") if path else None:
            mean, std, size = (
                stated.get("mean"),
                stated.get("std"),
                stated.get("input_size", ())[1:],
            )
        else:
            path = _fetch(source, "preprocessor_config.json")
            stated = read_json(path) if path else {}
            mean, std = stated.get("image_mean"), stated.get("image_std")
            size = stated.get("crop_size") or stated.get("size") or ()
        if isinstance(size, dict):
            size = size.get("shortest_edge") or (size["height"], size["width"])
        sides = np.resize(size, 2).astype(int).tolist()
        colours = (
            x is not None and tuple(np.resize(x, 3).astype(float).tolist()) for x in (mean, std)
        )
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{path} does not describe the input as timm would; repair it.") from error
    keys = "encoder.mean", "encoder.std", "data.height", "data.width"
    return {key: value for key, value in zip(keys, [*colours, *sides], strict=True) if value}


def load_weights(source: str, like: PyTree, names: Names = ()) -> PyTree:
    """Fills every one of an encoder's variables, or refuses."""

    def ours(key: str) -> str:
        key = key.replace(".", "_")
        for pattern, replacement in names:
            key = re.sub(pattern, replacement, key)
        return key

    path = find_weights(source)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            keys = {ours(key): key for key in file.keys()}  # noqa: SIM118
            arrays = {}
            for name, wanted in named_leaves(like).items():
                _, *layer, leaf = name.split("/")
                key = keys.pop("_".join([*layer, _LEAVES.get(leaf, leaf)]))
                array = file.get_tensor(key).astype(np.float32)
                axes = (*range(2, array.ndim), 1, 0) if leaf == "kernel" else range(array.ndim)
                array = array.transpose(axes)
                if array.shape != (1,) * (array.ndim - wanted.ndim) + wanted.shape:
                    raise KeyError(name)
                arrays[name] = array.reshape(wanted.shape)
            if extra := [key for key in keys if not _UNUSED.fullmatch(key)]:
                raise KeyError(extra[0])  # A deeper network has every layer of a shallower one.
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged or not safetensors; download it again.") from error
    except KeyError as error:
        raise InputError(
            f"{path} does not fit this encoder, at {error}; "
            "make encoder.name and encoder.weights agree."
        ) from error
    return from_named(arrays, like)
