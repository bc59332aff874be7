"""Places arrays on devices, which form a single data-parallel axis.

Training uses the devices of all hosts. In decoding, each host uses only its own.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from cond_attention.errors import InputError

AXIS = "replicas"


def describe() -> str:
    """Describes the backend and devices, so that users notice a silent fallback to the CPU."""
    kind = jax.devices()[0].device_kind
    count = jax.process_count()
    process = f", process {jax.process_index()} of {count}" if count > 1 else ""
    return f"Backend {jax.default_backend()}, devices: {jax.device_count()} x {kind}{process}"


def accelerated() -> bool:
    """Returns whether JAX runs on an accelerator rather than on the CPU."""
    return jax.default_backend() != "cpu"


def mesh(local: bool = False) -> Mesh:
    """Returns a one-axis mesh of all devices, or of this host's devices if `local` is true.

    The devices are ordered by host, so that each host holds one contiguous chunk of a batch.
    """
    devices = jax.local_devices() if local else sorted(jax.devices(), key=lambda d: d.process_index)
    return Mesh(devices, (AXIS,), axis_types=(AxisType.Auto,))


def replicated(local: bool = False) -> NamedSharding:
    return NamedSharding(mesh(local), PartitionSpec())


def replicate(tree: PyTree, local: bool = False) -> PyTree:
    """Copies a pytree to every device of the mesh. Every host must pass the same values."""
    sharding = replicated(local)
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(x.shape, sharding, lambda _: x), jax.device_get(tree)
    )


def local_copies(tree: PyTree) -> PyTree:
    """Returns a view of a replicated pytree on this host's devices only, without copying data."""

    def local_view(x: jax.Array) -> jax.Array:
        shards = [shard.data for shard in x.addressable_shards]
        return jax.make_array_from_single_device_arrays(x.shape, replicated(local=True), shards)

    return jax.tree.map(local_view, tree)


def run_batch(function: Callable[[jax.Array], PyTree], batch: np.ndarray, size: int) -> list[Any]:
    """Runs `function` on this host's devices, and returns one result for each row of `batch`.

    The batch is first padded to `size` rows, as in `pad_and_shard`.
    """
    outputs = jax.device_get(function(pad_and_shard(batch, size)))
    return [jax.tree.map(lambda x, i=i: x[i], outputs) for i in range(len(batch))]


def run_alone(function: Callable[[Any], PyTree], row: np.ndarray) -> Any:
    """Runs `function` on a batch of one row, with less overhead than `run_batch` has."""
    return jax.tree.map(lambda x: np.asarray(x)[0], function(row[None]))


def shard_batch(local_batch: np.ndarray, axis: int = 0) -> jax.Array:
    """Builds a global batch, sharded over all devices along `axis`, from each host's part."""
    sharding = NamedSharding(mesh(), PartitionSpec(*[None] * axis, AXIS))
    return _ready_on_cpu(jax.make_array_from_process_local_data(sharding, local_batch))


def pad_and_shard(batch: np.ndarray, size: int) -> jax.Array:
    """Pads a batch with zeros to `size` rows, and shards it over this host's devices.

    Padding keeps the number of compiled shapes small. `size` is rounded up to a multiple of the
    number of devices.
    """
    size += -size % jax.local_device_count()
    padding = [(0, size - len(batch))] + [(0, 0)] * (batch.ndim - 1)
    sharding = NamedSharding(mesh(local=True), PartitionSpec(AXIS))
    return _ready_on_cpu(jax.device_put(np.pad(batch, padding), sharding))


def _ready_on_cpu(array: jax.Array) -> jax.Array:
    """Waits for a CPU to finish copying an array.

    A program whose input is not ready is started later from another thread, which cannot reuse its
    scratch memory. See `dispatch_from_main_thread`.
    """
    return array if accelerated() else array.block_until_ready()


def check_batch_size(batch_size: int) -> None:
    """Raises `InputError` unless the batch size is divisible by the number of devices."""
    count = jax.device_count()
    rounded_up = batch_size + -batch_size % count
    if rounded_up != batch_size:
        sizes = " or ".join(str(size) for size in (rounded_up - count, rounded_up) if size)
        raise InputError(
            f"train.batch_size is {batch_size}, which {count} devices cannot share evenly; "
            f"use {sizes}."
        )
