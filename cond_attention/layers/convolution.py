"""The one place that chooses how a convolution is computed. Every way gives the same result."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cond_attention.layers.shapes import FeatureMap
from cond_attention.layers.winograd import Kernel, winograd_convolution

_MIN_CHANNELS = 32  # With fewer, moving Winograd's points costs more than its products save.
_MAX_PLACES = 10_000  # On larger maps it is no faster.


def convolve(
    x: FeatureMap, width: int, size: int, stride: int, repeated: bool, **options: Any
) -> FeatureMap:
    """An `nn.Conv`. A CPU's faster ways compile slowly, so they are for work that is `repeated`."""
    fast = repeated and size == 3 and x.shape[1] * x.shape[2] <= _MAX_PLACES
    way = fast_convolution if fast else None
    return nn.Conv(width, (size, size), stride, conv_general_dilated=way, **options)(x)


def fast_convolution(
    x: FeatureMap, kernel: Kernel, strides: Sequence[int], *args: Any, **kw: Any
) -> FeatureMap:
    def native(x: FeatureMap, kernel: Kernel) -> FeatureMap:
        return jax.lax.conv_general_dilated(x, kernel, strides, *args, **kw)

    if x.dtype == jnp.float32 and x.shape[-1] <= 3:
        patches = functools.partial(_from_patches, stride=strides[0])
        return jax.lax.platform_dependent(x, kernel, cpu=patches, default=native)
    if x.dtype == jnp.float32 and x.shape[-1] >= _MIN_CHANNELS and max(strides) == 1:
        return winograd_convolution(x, kernel)
    return native(x, kernel)


def _from_patches(x: FeatureMap, kernel: Kernel, stride: int) -> FeatureMap:
    """An image has so few channels that one product over whole patches is fastest."""
    batch, height, width, _ = x.shape
    padding = jax.lax.padtype_to_pads((height, width), (3, 3), (stride, stride), "SAME")
    x = jnp.pad(x, [(0, 0), *padding, (0, 0)])
    shifts = [x[:, i : i + height : stride, j : j + width : stride] for i, j in np.ndindex(3, 3)]
    patches = jnp.concatenate(shifts, axis=-1)
    y = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(patches.shape[-1], -1)
    return y.reshape(batch, *patches.shape[1:3], -1)
