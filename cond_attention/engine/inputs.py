"""What a model is given for a prepared split, cached for all the runs that share it."""

import functools
import hashlib
from collections.abc import Callable, Generator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from cond_attention.data.folders import scratch_dir, shared_data_dir
from cond_attention.data.prepared import Prepared
from cond_attention.data.records import digest
from cond_attention.inference.captioner import Captioner
from cond_attention.inference.parts import part
from cond_attention.inference.predictor import Predictor
from cond_attention.inference.two_pass import TwoPassReader
from cond_attention.runtime import devices
from cond_attention.storage.row_cache import Maker, RowCache, Rows
from cond_attention.storage.trees import to_named

Inputs = Callable[[Sequence[int]], Any]  # What `Predictor.run` takes, for these examples.
_BATCH = 8  # For each device. A CPU is fastest while a batch's activations fit its cache.


def raw_inputs(model: Predictor, examples: Prepared) -> Inputs:
    return examples.pictures if isinstance(model, TwoPassReader) else examples.pixels


def cached_inputs(model: Predictor, examples: Prepared) -> Inputs:
    """A captioner's features, or a reader's pixels."""
    shape = model.config.data.height, model.config.data.width
    if isinstance(model, TwoPassReader):  # It needs the photos as they are.
        return examples.pictures
    if isinstance(model, Captioner):
        batch = jax.eval_shape(model.encode, jax.ShapeDtypeStruct((1, *shape, 3), np.uint8))
        row = jax.ShapeDtypeStruct(batch.shape[1:], batch.dtype)
        name = _features_name(model, examples)
        return cached(name, examples, row, functools.partial(_encoded, model, examples), "Encoding")
    return cached_pixels(examples, shape)


def cached_pixels(examples: Prepared, shape: tuple[int, int]) -> Inputs:
    """Each image is decoded and resized once. No host could do that as fast as a GPU trains."""
    name, row = f"pixels_{examples.key}_{shape[0]}x{shape[1]}", (*shape, 3)
    make = functools.partial(examples.pixel_batches, shape=shape)
    return cached(name, examples, jax.ShapeDtypeStruct(row, np.uint8), make, "Caching")


def cached(
    name: str, examples: Prepared, row: jax.ShapeDtypeStruct, make: Maker, title: str
) -> Inputs:
    """Several hosts share out the work, so their cache is in the folder that all of them see."""
    home = (jax.process_count() == 1 and scratch_dir()) or shared_data_dir()
    cache = RowCache(home / "cond_attention_cache" / name, len(examples), row)
    cache.fill(make, title)
    return cache.read


def weights_digest(variables: PyTree) -> str:
    weights = hashlib.sha256()
    for array in to_named(variables).values():
        weights.update(array.tobytes())
    return weights.hexdigest()


def _features_name(model: Captioner, examples: Prepared) -> str:
    config, data = model.config, model.config.data
    weights = weights_digest(part(model.variables, "encoder"))
    preprocessing = (data.height, data.width, data.trim, str(devices.compute_dtype(config.dtype)))
    key = digest([(examples.key, weights, config.encoder.output, preprocessing)])
    return f"{config.encoder.name}_{key}"


def _encoded(
    model: Captioner, examples: Prepared, indices: list[int]
) -> Generator[Rows, None, None]:
    size = _BATCH * jax.local_device_count()
    running = None
    for pixels in examples.pixel_batches(indices, size):
        earlier, running = running, model.encode(devices.padded(pixels, size))
        if earlier is not None:  # The devices go on while it is fetched and stored.
            yield np.asarray(earlier)
    yield np.asarray(running)[: len(pixels)]
