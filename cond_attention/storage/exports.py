"""A model as a small folder to hand on: safetensors weights, config and vocabulary."""

import json

import safetensors.numpy

from cond_attention.errors import InputError
from cond_attention.storage.files import Location, write_atomically
from cond_attention.storage.spec import (
    CONFIG_FILE,
    FORMAT_VERSION,
    VOCABULARY_FILE,
    Spec,
    write_spec,
)
from cond_attention.storage.trees import Named, checksum

WEIGHTS_FILE = "model.safetensors"


def write_export(folder: Location, spec: Spec, weights: Named) -> None:
    if any((folder / name).exists() for name in (CONFIG_FILE, VOCABULARY_FILE, WEIGHTS_FILE)):
        raise InputError(f"{folder} already holds a model's files; remove it or name a new folder.")
    metadata = {"format_version": str(FORMAT_VERSION), "checksum": str(checksum(weights))}
    write_atomically(folder / WEIGHTS_FILE, safetensors.numpy.save(weights, metadata))
    write_spec(folder, spec)


def read_weights(folder: Location) -> Named:
    """Weights with no checksum, such as an early release's, are taken as they are."""
    content = (folder / WEIGHTS_FILE).read_bytes()
    damaged = InputError(f"{folder / WEIGHTS_FILE} is damaged; copy or export it again.")
    try:
        weights = safetensors.numpy.load(content)
    except safetensors.SafetensorError as error:
        raise damaged from error
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    stated = (header.get("__metadata__") or {}).get("checksum")
    if stated and stated != str(checksum(weights)):
        raise damaged
    return weights
