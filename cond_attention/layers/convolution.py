"""Chooses the algorithm that computes a convolution. All of them give the same result."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cond_attention.layers.shapes import FeatureMap
from cond_attention.layers.winograd import Kernel, winograd_convolution

# With fewer channels, Winograd's transforms cost more than the multiplications that they save.
_MIN_CHANNELS = 32
_MAX_POSITIONS = 10_000  # On larger feature maps, Winograd's algorithm is no faster.


def convolve(
    x: FeatureMap, width: int, size: int, stride: int, repeated: bool, **options: Any
) -> FeatureMap:
    """Applies an `nn.Conv` with `width` output channels and a square kernel.

    The faster algorithms for a CPU compile slowly, so they are used only if `repeated` says that
    the computation will run many times, as a training step does.
    """
    use_fast_path = repeated and size == 3 and x.shape[1] * x.shape[2] <= _MAX_POSITIONS
    implementation = fast_convolution if use_fast_path else None
    return nn.Conv(width, (size, size), stride, conv_general_dilated=implementation, **options)(x)


def fast_convolution(
    x: FeatureMap, kernel: Kernel, strides: Sequence[int], *args: Any, **kwargs: Any
) -> FeatureMap:
    """Computes a 3x3 convolution with SAME padding, by the fastest algorithm for its input.

    It stands in for `jax.lax.conv_general_dilated`, which accelerators still use.
    """

    def native(x: FeatureMap, kernel: Kernel) -> FeatureMap:
        return jax.lax.conv_general_dilated(x, kernel, strides, *args, **kwargs)

    if x.dtype == jnp.float32 and x.shape[-1] <= 3:
        patches = functools.partial(_from_patches, stride=strides[0])
        return jax.lax.platform_dependent(x, kernel, cpu=patches, default=native)
    if x.dtype == jnp.float32 and x.shape[-1] >= _MIN_CHANNELS and max(strides) == 1:
        return winograd_convolution(x, kernel)
    return native(x, kernel)


def _from_patches(x: FeatureMap, kernel: Kernel, stride: int) -> FeatureMap:
    """Computes a 3x3 convolution as one matrix multiplication over whole patches.

    This is the fastest algorithm for an input with as few channels as an image has.
    """
    batch, height, width, _ = x.shape
    padding = jax.lax.padtype_to_pads((height, width), (3, 3), (stride, stride), "SAME")
    x = jnp.pad(x, [(0, 0), *padding, (0, 0)])
    shifts = [x[:, i : i + height : stride, j : j + width : stride] for i, j in np.ndindex(3, 3)]
    patches = jnp.concatenate(shifts, axis=-1)
    y = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(patches.shape[-1], -1)
    return y.reshape(batch, *patches.shape[1:3], -1)
