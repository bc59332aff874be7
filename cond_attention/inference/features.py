"""Encodes a prepared split once for all the runs that share an encoder."""

import hashlib
from collections.abc import Iterator

import jax
import numpy as np

from cond_attention.data.prepared import Prepared
from cond_attention.data.records import data_dir, digest
from cond_attention.inference.captioner import Captioner, part
from cond_attention.runtime import devices
from cond_attention.storage.feature_cache import FeatureCache
from cond_attention.storage.trees import to_named

_BATCH = 8  # For each device. A CPU is fastest while a batch's activations fit its cache.


def cached_features(model: Captioner, examples: Prepared) -> FeatureCache:
    config, data = model.config, model.config.data
    weights = hashlib.sha256()
    for array in to_named(part(model.variables, "encoder")).values():
        weights.update(array.tobytes())
    preprocessing = (data.height, data.width, data.trim, str(devices.compute_dtype(config.dtype)))
    key = digest([(examples.key, weights.hexdigest(), config.encoder.output, preprocessing)])
    pixels = jax.ShapeDtypeStruct((1, data.height, data.width, 3), np.uint8)
    shape = jax.eval_shape(model.encode, pixels).shape[1:]
    path = data_dir() / "cond_attention_features" / f"{config.encoder.name}_{key}.f16"
    size = _BATCH * jax.device_count()

    def encode_from(start: int) -> Iterator[np.ndarray]:
        for first in range(start, len(examples), size):
            batch = examples.pixels(range(len(examples))[first : first + size])
            yield np.asarray(model.encode(devices.padded(batch, size)))[: len(batch)]

    cache = FeatureCache(path, len(examples), shape)
    cache.fill(encode_from, size)
    return cache
