"""Devices as one data-parallel axis: all of them in training, and each host's own in decoding."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike
from jaxtyping import PyTree

from cond_attention.errors import InputError

AXIS = "replicas"


def describe() -> str:
    """Names the backend, so that a silent fall back to the CPU is seen at once."""
    kind, count = jax.devices()[0].device_kind, jax.process_count()
    place = f", process {jax.process_index()} of {count}" * (count > 1)
    return f"Backend {jax.default_backend()}, devices: {jax.device_count()} x {kind}{place}"


def accelerated() -> bool:
    return jax.default_backend() != "cpu"


def _has_bfloat16() -> bool:
    """NVIDIA's GPUs have it from compute capability 8. Earlier ones, like the T4, emulate it."""
    major = str(getattr(jax.devices()[0], "compute_capability", "")).partition(".")[0]
    return not major.isdecimal() or int(major) >= 8


def compute_dtype(setting: str) -> DTypeLike:
    if setting == "auto":
        setting = "bfloat16" if accelerated() and _has_bfloat16() else "float32"
    return jnp.dtype(setting)


def mesh(local: bool = False) -> Mesh:
    """In the order of the hosts, so that each has one stretch of a batch."""
    chosen = jax.local_devices() if local else sorted(jax.devices(), key=lambda d: d.process_index)
    return Mesh(chosen, (AXIS,), axis_types=(AxisType.Auto,))


def replicated(local: bool = False) -> NamedSharding:
    return NamedSharding(mesh(local), PartitionSpec())


def replicate(tree: PyTree, local: bool = False) -> PyTree:
    """Puts on every device what every host holds."""
    sharding = replicated(local)
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(x.shape, sharding, lambda _: x), jax.device_get(tree)
    )


def local_copies(tree: PyTree) -> PyTree:
    """A replicated tree as this host's devices hold it, with nothing copied."""

    def view(x: jax.Array) -> jax.Array:
        shards = [shard.data for shard in x.addressable_shards]
        return jax.make_array_from_single_device_arrays(x.shape, replicated(local=True), shards)

    return jax.tree.map(view, tree)


def run_batch(function: Callable[[jax.Array], PyTree], batch: np.ndarray, size: int) -> list[Any]:
    """The results of a batch's rows, computed on this host's devices at a batch size of `size`."""
    outputs = jax.device_get(function(pad_and_shard(batch, size)))
    return [jax.tree.map(lambda x, i=i: x[i], outputs) for i in range(len(batch))]


def shard_batch(share: np.ndarray, axis: int = 0) -> jax.Array:
    """A batch on all devices, from each host's share of it."""
    sharding = NamedSharding(mesh(), PartitionSpec(*[None] * axis, AXIS))
    return jax.make_array_from_process_local_data(sharding, share)


def pad_and_shard(batch: np.ndarray, size: int) -> jax.Array:
    """The batch on this host's devices, filled up with zeros so that few shapes are compiled."""
    size += -size % jax.local_device_count()
    padding = [(0, size - len(batch))] + [(0, 0)] * (batch.ndim - 1)
    sharding = NamedSharding(mesh(local=True), PartitionSpec(AXIS))
    return jax.device_put(np.pad(batch, padding), sharding)


def check_batch_size(batch_size: int) -> None:
    count = jax.device_count()
    if (above := batch_size + -batch_size % count) != batch_size:
        sizes = " or ".join(str(size) for size in (above - count, above) if size)
        raise InputError(
            f"train.batch_size is {batch_size}, which {count} devices cannot share evenly; "
            f"use {sizes}."
        )
