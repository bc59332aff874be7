"""A model as a small folder to hand on: safetensors weights, config and vocabulary."""

import json

import numpy as np
import safetensors.numpy

from cond_attention.errors import InputError
from cond_attention.storage.files import Location, write_atomically
from cond_attention.storage.own_paths import split_paths, write_paths
from cond_attention.storage.spec import (
    CONFIG_FILE,
    FORMAT_VERSION,
    VOCABULARY_FILE,
    Spec,
    mismatch,
    vocabulary_checksum,
    write_spec,
)
from cond_attention.storage.trees import NamedArrays, checksum

WEIGHTS_FILE = "model.safetensors"


def write_export(folder: Location, spec: Spec, weights: NamedArrays, compact: bool = False) -> None:
    if any((folder / name).exists() for name in (CONFIG_FILE, VOCABULARY_FILE, WEIGHTS_FILE)):
        raise InputError(f"{folder} already holds a model's files; remove it or name a new folder.")
    if compact:  # Vectors are small, and a variance may be too large for 16 bits.
        weights = {name: _halved(x) if x.ndim > 1 else x for name, x in weights.items()}
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "compact": json.dumps(compact),
        "checksum": str(total := checksum(weights)),
        "vocabulary_checksum": str(vocabulary_checksum(spec.vocabulary)),
    }
    write_atomically(folder / WEIGHTS_FILE, safetensors.numpy.save(weights, metadata))
    spec, paths = split_paths(spec)
    write_paths(folder, paths)
    write_spec(folder, spec, total)


def _halved(array: np.ndarray) -> np.ndarray:
    fits = array.dtype == np.float32 and abs(array).max(initial=0) <= np.finfo(np.float16).max
    return array.astype(np.float16) if fits else array


def read_weights(folder: Location, spec: Spec) -> NamedArrays:
    """Checks each checksum that the files state. An early release's state none."""
    content = (folder / WEIGHTS_FILE).read_bytes()
    damaged = InputError(f"{folder / WEIGHTS_FILE} is damaged; copy or export it again.")
    try:
        weights = safetensors.numpy.load(content)
    except safetensors.SafetensorError as error:
        raise damaged from error
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata = header.get("__metadata__") or {}
    if metadata.get("checksum") not in (None, str(total := checksum(weights))):
        raise damaged
    if json.loads((folder / CONFIG_FILE).read_bytes()).get("weights_checksum") not in (None, total):
        raise mismatch(folder, CONFIG_FILE, WEIGHTS_FILE)
    if metadata.get("vocabulary_checksum") not in (None, str(vocabulary_checksum(spec.vocabulary))):
        raise mismatch(folder, VOCABULARY_FILE, WEIGHTS_FILE)
    # Every export of version 2 is compact.
    if metadata.get("compact") != "true" and metadata.get("format_version") != "2":
        return weights
    return {k: x.astype(np.float32) if x.dtype == np.float16 else x for k, x in weights.items()}
