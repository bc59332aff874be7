"""Keeps an export's local paths out of its config, in a file that `hf upload` does not publish."""

import contextlib
import json
from collections.abc import Callable

from cond_attention.settings.config import flatten, with_changes
from cond_attention.settings.loading import CONFIGS_FOLDER, names_in, split_preset
from cond_attention.storage.bundled import bundled_folder
from cond_attention.storage.files import Location, write_json
from cond_attention.storage.hub_tensors import tensors_folder
from cond_attention.storage.spec import Spec

PATHS_FILE = ".cache/huggingface/cond-attention.json"
_DATA_KEYS = ("data.path", "data.corpus", "data.entities", "data.extra")


def split_paths(spec: Spec) -> tuple[Spec, dict[str, str]]:
    """Returns the spec with its local paths blanked, and those paths by dotted key.

    Some settings may hold either a name or a path. Such a value counts as a path unless it is a
    known name. Whether a file of that name exists is not a useful test, since that depends on the
    current folder.
    """
    # For each key that may hold a path, a test of whether its value is a name instead.
    is_name: dict[str, Callable[[str], object]] = dict.fromkeys(_DATA_KEYS, lambda _: False) | {
        "data.attributes": lambda value: value == "everyday",
        "init_from": lambda value: value.startswith("hf://") or bundled_folder(value),
        "encoder.weights": lambda value: value == "random" or _was_downloaded(value),
        "fallback": lambda value: split_preset(value)[0] in names_in(CONFIGS_FOLDER),
    }
    paths = {
        key: value
        for key, value in flatten(spec.config).items()
        if value and key in is_name and not is_name[key](value)
    }
    blanks = {key: () if isinstance(value, tuple) else "" for key, value in paths.items()}
    return spec._replace(config=with_changes(spec.config, blanks)), paths


def _was_downloaded(weights: str) -> bool:
    """Returns whether the model hub's cache has a repository of this name.

    The text alone cannot tell, because the hub's OWNER/NAME looks just like a relative path.
    """
    import huggingface_hub as hub

    repository, _, revision = weights.partition("@")
    with contextlib.suppress(ValueError):  # The text is not a valid repository name.
        cached_file = hub.try_to_load_from_cache(
            repository, "model.safetensors", revision=revision or None
        )
        in_parts = bool(revision) and tensors_folder(repository, revision).exists()
        return in_parts or isinstance(cached_file, str)
    return False


def write_paths(folder: Location, paths: dict[str, str]) -> None:
    if paths:
        write_json(folder / PATHS_FILE, paths)


def with_paths(folder: Location, spec: Spec) -> Spec:
    """Returns the spec with the local paths that the folder stores for it, if there are any."""
    with contextlib.suppress(OSError, ValueError, LookupError):  # The model works without them.
        paths = json.loads((folder / PATHS_FILE).read_bytes())
        return spec._replace(config=with_changes(spec.config, paths))
    return spec
