"""An export keeps its paths on this machine apart, where `hf upload` leaves them behind."""

import contextlib
import json
from pathlib import Path

from cond_attention.settings.config import changed, flatten
from cond_attention.storage.files import Location, write_json
from cond_attention.storage.spec import Spec

PATHS_FILE = ".cache/huggingface/cond-attention.json"
_DATA = ("data.path", "data.corpus", "data.entities")
_SOURCES = ("init_from", "encoder.weights", "fallback")  # Each may be a name or a path.


def split_paths(spec: Spec) -> tuple[Spec, dict[str, str]]:
    def is_path(value: str) -> bool:
        absolute = Path(value).is_absolute() or value.startswith(("~", "gs://"))
        return absolute or value.endswith(".py") or Path(value).exists()

    values = {key: value for key, value in flatten(spec.config).items() if value}
    paths = {k: v for k, v in values.items() if k in _DATA or (k in _SOURCES and is_path(v))}
    return spec._replace(config=changed(spec.config, dict.fromkeys(paths, ""))), paths


def write_paths(folder: Location, paths: dict[str, str]) -> None:
    if paths:
        write_json(folder / PATHS_FILE, paths)


def with_paths(folder: Location, spec: Spec) -> Spec:
    with contextlib.suppress(OSError, ValueError, LookupError):  # The model works without them.
        paths = json.loads((folder / PATHS_FILE).read_bytes())
        return spec._replace(config=changed(spec.config, paths))
    return spec
