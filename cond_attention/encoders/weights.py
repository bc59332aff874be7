"""PyTorch's weights from the model hub or a folder, and the input that they were trained on."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from jaxtyping import PyTree

from cond_attention.errors import InputError
from cond_attention.storage.files import absolute, read_json
from cond_attention.storage.trees import from_named, named_leaves

_FILE = "model.safetensors"
_LEAVES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
_UNUSED = re.compile(r"(fc|head|pre_logits)_.*|.*num_batches_tracked")


class DownloadError(InputError):
    pass


def find_weights(source: str) -> Path:
    """A file, a folder that holds one, or a hub name, which is downloaded once."""
    path = _fetch(source, _FILE)
    if path is None:
        raise InputError(f"{source} does not exist or has no {_FILE}; correct encoder.weights.")
    return path


def _fetch(source: str, name: str) -> Path | None:
    path = absolute(source)
    if path.exists() or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        path = path / name if path.is_dir() else path if name == _FILE else path.with_name(name)
        return path if path.is_file() else None

    import huggingface_hub as hub

    if cached := hub.try_to_load_from_cache(source, name):  # Or that it is known to be absent.
        return Path(cached) if isinstance(cached, str) else None
    try:
        return Path(hub.hf_hub_download(source, name))
    except Exception as error:  # Its errors depend on the HTTP library of the day.
        absent, offline = hub.errors.EntryNotFoundError, hub.errors.LocalEntryNotFoundError
        if isinstance(error, absent) and not isinstance(error, offline):
            return None
        raise DownloadError(
            f"Could not download {source} ({type(error).__name__}); set encoder.weights to a "
            f"folder that holds its {name}, or choose another encoder.name."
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


def load_weights(source: str, like: PyTree) -> PyTree:
    """Fills every one of an encoder's variables, or refuses."""
    path = find_weights(source)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            keys = {key.replace(".", "_"): key for key in file.keys()}  # noqa: SIM118
            arrays = {}
            for name, wanted in named_leaves(like).items():
                _, *layer, leaf = name.split("/")
                key = keys.pop("_".join([*layer, _LEAVES.get(leaf, leaf)]))
                array = file.get_tensor(key).astype(np.float32)
                axes = (*range(2, array.ndim), 1, 0) if leaf == "kernel" else range(array.ndim)
                arrays[name] = array.transpose(axes)
                if arrays[name].shape != wanted.shape:
                    raise KeyError(name)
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
