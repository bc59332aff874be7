"""Caches a model's inputs for a prepared split on disk, where several runs can share them."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import PyTree

from cond_attention.data.folders import scratch_dir, shared_data_dir
from cond_attention.data.records import digest
from cond_attention.storage.row_cache import RowCache, RowGenerator
from cond_attention.storage.trees import to_named

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared

# A function that takes the indices of examples, and returns them as a batch for `Predictor.run`.
Inputs = Callable[[Sequence[int]], Any]


def cached_pixels(examples: "Prepared", shape: tuple[int, int]) -> Inputs:
    """Returns a function that reads the examples' pixels, resized to `shape`, from a cache.

    Each image is decoded and resized only once, because no host could do that as fast as a GPU
    trains.
    """
    name = f"pixels_{examples.key}_{shape[0]}x{shape[1]}"
    row_shape = (*shape, 3)
    make = functools.partial(examples.pixel_batches, shape=shape)
    return cached(name, len(examples), jax.ShapeDtypeStruct(row_shape, np.uint8), make, "Caching")


def cached(
    name: str, count: int, row: jax.ShapeDtypeStruct, make: RowGenerator, title: str
) -> Inputs:
    """Fills the `RowCache` of this name if necessary, and returns the function that reads it.

    Several hosts divide the work among them, so their cache is in the shared data folder. A single
    host uses the scratch folder, if there is one.
    """
    root = (jax.process_count() == 1 and scratch_dir()) or shared_data_dir()
    cache = RowCache(root / "cond_attention_cache" / name, count, row, make, title)
    cache.fill()
    return cache.read


def concatenated(parts: Sequence[Inputs], sizes: Sequence[int]) -> Inputs:
    """Returns a function that reads from several data sets, as if they were one."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *sizes])

    def read(indices: Sequence[int]) -> np.ndarray:
        owners = np.searchsorted(starts, indices, side="right") - 1
        rows = zip(owners, np.subtract(indices, starts[owners]).tolist(), strict=True)
        return np.concatenate([parts[owner]([row]) for owner, row in rows])

    return read


def weights_digest(variables: PyTree) -> str:
    """Returns a hash of the values of all the variables."""
    return digest([[hashlib.sha256(x.data).hexdigest() for x in to_named(variables).values()]])
