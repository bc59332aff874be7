"""All devices as one data-parallel axis."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from cond_attention.errors import InputError

AXIS = "replicas"


def describe() -> str:
    """Names the backend, so that a silent fall back to the CPU is seen at once."""
    kind = jax.devices()[0].device_kind
    return f"Backend {jax.default_backend()}, devices: {jax.device_count()} x {kind}"


def compute_dtype(setting: str) -> DTypeLike:
    if setting == "auto":
        setting = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return jnp.dtype(setting)


def mesh() -> Mesh:
    return jax.make_mesh((jax.device_count(),), (AXIS,), axis_types=(AxisType.Auto,))


def replicated() -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec())


def by_example() -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec(AXIS))


def round_up(batch_size: int) -> int:
    """The smallest batch of at least this size that the devices share evenly."""
    return batch_size + -batch_size % jax.device_count()


def padded(batch: np.ndarray, size: int) -> jax.Array:
    """The batch on the devices, filled up with zeros so that few shapes are ever compiled."""
    padding = [(0, round_up(size) - len(batch))] + [(0, 0)] * (batch.ndim - 1)
    return jax.device_put(np.pad(batch, padding), by_example())


def check_batch_size(batch_size: int) -> None:
    if (above := round_up(batch_size)) != batch_size:
        sizes = " or ".join(str(size) for size in (above - jax.device_count(), above) if size)
        raise InputError(
            f"train.batch_size is {batch_size}, which {jax.device_count()} devices cannot share "
            f"evenly; use {sizes}."
        )
