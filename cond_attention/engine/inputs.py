"""What a model is given for a prepared split, cached for all the runs that share it."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import PyTree

from cond_attention.data.folders import scratch_dir, shared_data_dir
from cond_attention.data.records import digest
from cond_attention.storage.row_cache import Maker, RowCache
from cond_attention.storage.trees import to_named

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared

Inputs = Callable[[Sequence[int]], Any]  # What `Predictor.run` takes, for these examples.


def cached_pixels(examples: "Prepared", shape: tuple[int, int]) -> Inputs:
    """Each image is decoded and resized once. No host could do that as fast as a GPU trains."""
    name, row = f"pixels_{examples.key}_{shape[0]}x{shape[1]}", (*shape, 3)
    make = functools.partial(examples.pixel_batches, shape=shape)
    return cached(name, len(examples), jax.ShapeDtypeStruct(row, np.uint8), make, "Caching")


def cached(name: str, count: int, row: jax.ShapeDtypeStruct, make: Maker, title: str) -> Inputs:
    """Several hosts share out the work, so their cache is in the folder that all of them see."""
    home = (jax.process_count() == 1 and scratch_dir()) or shared_data_dir()
    cache = RowCache(home / "cond_attention_cache" / name, count, row, make, title)
    cache.fill()
    return cache.read


def weights_digest(variables: PyTree) -> str:
    return digest([[hashlib.sha256(x.data).hexdigest() for x in to_named(variables).values()]])
