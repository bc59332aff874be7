"""An export keeps its paths on this machine apart, where `hf upload` leaves them behind."""

import contextlib
import json
from collections.abc import Callable

from cond_attention.settings.config import changed, flatten
from cond_attention.settings.loading import FOLDER, names_in, split_preset
from cond_attention.storage.bundled import bundled_folder
from cond_attention.storage.files import Location, write_json
from cond_attention.storage.spec import Spec

PATHS_FILE = ".cache/huggingface/cond-attention.json"
_DATA = ("data.path", "data.corpus", "data.entities")


def split_paths(spec: Spec) -> tuple[Spec, dict[str, str]]:
    """Returns the spec without its paths, and those by key.

    A setting that may be a name or a path is a path unless it is known as a name. Whether such a
    file exists is no guide, since that depends on the current folder.
    """
    is_name: dict[str, Callable[[str], object]] = dict.fromkeys(_DATA, lambda _: False) | {
        "init_from": lambda value: value.startswith("hf://") or bundled_folder(value),
        "encoder.weights": lambda value: value == "random" or _was_downloaded(value),
        "fallback": lambda value: split_preset(value)[0] in names_in(FOLDER),
    }
    values = flatten(spec.config).items()
    paths = {k: v for k, v in values if v and k in is_name and not is_name[k](v)}
    return spec._replace(config=changed(spec.config, dict.fromkeys(paths, ""))), paths


def _was_downloaded(weights: str) -> bool:
    """OWNER/NAME on the model hub looks just like a relative path."""
    import huggingface_hub as hub

    repository, _, revision = weights.partition("@")
    with contextlib.suppress(ValueError):  # No repository can have that name.
        found = hub.try_to_load_from_cache(
            repository, "model.safetensors", revision=revision or None
        )
        return isinstance(found, str)
    return False


def write_paths(folder: Location, paths: dict[str, str]) -> None:
    if paths:
        write_json(folder / PATHS_FILE, paths)


def with_paths(folder: Location, spec: Spec) -> Spec:
    with contextlib.suppress(OSError, ValueError, LookupError):  # The model works without them.
        paths = json.loads((folder / PATHS_FILE).read_bytes())
        return spec._replace(config=changed(spec.config, paths))
    return spec
