"""Writes and reads exports: small folders with safetensors weights, a config and a vocabulary."""

import json

import numpy as np
import safetensors.numpy

from cond_attention.errors import InputError
from cond_attention.storage.files import Location, write_atomically
from cond_attention.storage.local_paths import split_paths, write_paths
from cond_attention.storage.spec import (
    CONFIG_FILE,
    FORMAT_VERSION,
    VOCABULARY_FILE,
    Spec,
    mismatch_error,
    vocabulary_checksum,
    write_spec,
)
from cond_attention.storage.trees import NamedArrays, checksum

WEIGHTS_FILE = "model.safetensors"


def write_export(folder: Location, spec: Spec, weights: NamedArrays, compact: bool = False) -> None:
    """Writes a model's files, refusing to replace another model's.

    If `compact` is true, arrays with two or more axes are stored as float16.
    """
    if any((folder / name).exists() for name in (CONFIG_FILE, VOCABULARY_FILE, WEIGHTS_FILE)):
        raise InputError(f"{folder} already holds a model's files; remove it or name a new folder.")
    if compact:
        # Vectors keep their dtype: they are small, and a variance may be too large for float16.
        weights = {
            name: _to_float16(array) if array.ndim > 1 else array for name, array in weights.items()
        }
    weights_checksum = checksum(weights)
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "compact": json.dumps(compact),
        "checksum": str(weights_checksum),
        "vocabulary_checksum": str(vocabulary_checksum(spec.vocabulary)),
    }
    write_atomically(folder / WEIGHTS_FILE, safetensors.numpy.save(weights, metadata))
    spec, paths = split_paths(spec)
    write_paths(folder, paths)
    write_spec(folder, spec, weights_checksum)


def _to_float16(array: np.ndarray) -> np.ndarray:
    """Converts a float32 array to float16, unless a value would overflow."""
    fits = array.dtype == np.float32 and abs(array).max(initial=0) <= np.finfo(np.float16).max
    return array.astype(np.float16) if fits else array


def read_weights(folder: Location, spec: Spec) -> NamedArrays:
    """Reads an export's weights, and verifies every checksum that its files contain.

    Exports from early releases contain no checksums. A compact export's float16 arrays are
    converted to float32.
    """
    content = (folder / WEIGHTS_FILE).read_bytes()
    damaged = InputError(f"{folder / WEIGHTS_FILE} is damaged; copy or export it again.")
    try:
        weights = safetensors.numpy.load(content)
    except safetensors.SafetensorError as error:
        raise damaged from error
    # A safetensors file begins with the length of its JSON header, in 8 bytes.
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata = header.get("__metadata__") or {}
    weights_checksum = checksum(weights)
    if metadata.get("checksum") not in (None, str(weights_checksum)):
        raise damaged
    stored_spec = json.loads((folder / CONFIG_FILE).read_bytes())
    if stored_spec.get("weights_checksum") not in (None, weights_checksum):
        raise mismatch_error(folder, CONFIG_FILE, WEIGHTS_FILE)
    if metadata.get("vocabulary_checksum") not in (None, str(vocabulary_checksum(spec.vocabulary))):
        raise mismatch_error(folder, VOCABULARY_FILE, WEIGHTS_FILE)
    # Every export of version 2 is compact.
    if metadata.get("compact") != "true" and metadata.get("format_version") != "2":
        return weights
    return {
        name: array.astype(np.float32) if array.dtype == np.float16 else array
        for name, array in weights.items()
    }
