"""A model as a small folder to hand on: safetensors weights, config and vocabulary."""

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
from cond_attention.storage.trees import Named

WEIGHTS_FILE = "model.safetensors"


def write_export(folder: Location, spec: Spec, weights: Named) -> None:
    if any((folder / name).exists() for name in (CONFIG_FILE, VOCABULARY_FILE, WEIGHTS_FILE)):
        raise InputError(f"{folder} already holds a model's files; remove it or name a new folder.")
    metadata = {"format_version": str(FORMAT_VERSION)}
    write_atomically(folder / WEIGHTS_FILE, safetensors.numpy.save(weights, metadata))
    write_spec(folder, spec)


def read_weights(folder: Location) -> Named:
    try:
        return safetensors.numpy.load((folder / WEIGHTS_FILE).read_bytes())
    except safetensors.SafetensorError as error:
        raise InputError(f"{folder / WEIGHTS_FILE} is damaged; copy or export it again.") from error
