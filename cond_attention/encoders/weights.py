"""timm's ImageNet weights, from the model hub or a folder, as Flax variables. No PyTorch."""

import re
from pathlib import Path

import numpy as np
import safetensors
from jaxtyping import PyTree

from cond_attention.errors import InputError
from cond_attention.storage.files import absolute, read_json
from cond_attention.storage.trees import from_named, named_leaves

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_FILE = "model.safetensors"
_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}
_UNUSED = re.compile(r"(fc|head|pre_logits)_.*|.*num_batches_tracked")


class DownloadError(InputError):
    pass


def find_weights(source: str) -> Path:
    """A file, a folder that holds one, or a hub name, which is downloaded once."""
    path = absolute(source)
    if path.exists() or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        path = path / _FILE if path.is_dir() else path
        if not path.is_file():
            raise InputError(f"{path} does not exist; correct encoder.weights.")
        _check_normalisation(path.with_name("config.json"))
        return path

    import huggingface_hub

    if isinstance(cached := huggingface_hub.try_to_load_from_cache(source, _FILE), str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(source, _FILE))
    except Exception as error:  # Its errors depend on the HTTP library of the day.
        raise DownloadError(
            f"Could not download {source} ({type(error).__name__}); set encoder.weights to a "
            f"folder that holds its {_FILE}, or choose another encoder.name."
        ) from error


def _check_normalisation(path: Path) -> None:
    described = read_json(path).get("pretrained_cfg", {}) if path.is_file() else {}
    stated = described.get("mean", IMAGENET_MEAN), described.get("std", IMAGENET_STD)
    if not np.allclose(stated, (IMAGENET_MEAN, IMAGENET_STD)):
        raise InputError(f"{path} asks for other than ImageNet's mean and std; use other weights.")


def load_timm(source: str, like: PyTree) -> PyTree:
    """Fills every one of an encoder's variables, or refuses."""
    path = find_weights(source)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            keys = {key.replace(".", "_"): key for key in file.keys()}  # noqa: SIM118
            arrays = {}
            for name, wanted in named_leaves(like).items():
                _, layer, leaf = name.split("/")
                array = file.get_tensor(keys.pop(f"{layer}_{_LEAVES[leaf]}")).astype(np.float32)
                arrays[name] = array.transpose(2, 3, 1, 0) if array.ndim == 4 else array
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
