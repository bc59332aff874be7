"""Chooses the algorithm that computes a convolution. All of them give the same result."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cond_attention.layers.materialise import materialised
from cond_attention.layers.shapes import FeatureMap
from cond_attention.layers.winograd import Kernel, winograd_convolution
from cond_attention.runtime import devices

# With fewer channels, Winograd's transforms cost more than the multiplications that they save.
_MIN_CHANNELS = 32


def convolve(
    x: FeatureMap, width: int, size: int, stride: int, repeated: bool, **options: Any
) -> FeatureMap:
    """Applies an `nn.Conv` with `width` output channels and a square kernel.

    The faster algorithms for a CPU take longer to compile, so they are used only if `repeated` says
    that the computation will run many times, as a training step does. They gain nothing without
    `jit`, which is how the ONNX export traces a model.
    """
    is_compiled_for_cpu = not (devices.accelerated() or jax.config.jax_disable_jit)  # type: ignore[attr-defined]
    use_fast_path = repeated and size == 3 and is_compiled_for_cpu
    implementation = fast_convolution if use_fast_path else None
    return nn.Conv(width, (size, size), stride, conv_general_dilated=implementation, **options)(x)


def fast_convolution(
    x: FeatureMap, kernel: Kernel, strides: Sequence[int], *args: Any, **kwargs: Any
) -> FeatureMap:
    """Computes a 3x3 convolution with SAME padding, by a CPU's fastest algorithm for its input.

    It stands in for `jax.lax.conv_general_dilated`.
    """
    if x.dtype == jnp.float32 and x.shape[-1] <= 3:
        return _from_patches(x, kernel, strides[0])
    if x.dtype == jnp.float32 and x.shape[-1] >= _MIN_CHANNELS and max(strides) == 1:
        return winograd_convolution(x, kernel)
    return jax.lax.conv_general_dilated(x, kernel, strides, *args, **kwargs)


def _from_patches(x: FeatureMap, kernel: Kernel, stride: int) -> FeatureMap:
    """Computes a 3x3 convolution as one matrix multiplication over whole patches.

    This is the fastest algorithm for an input with as few channels as an image has. One gather
    collects the patches many times faster than a concatenation of nine shifted copies would.
    """
    batch, height, width, channels = x.shape
    padding = jax.lax.padtype_to_pads((height, width), (3, 3), (stride, stride), "SAME")
    padded = materialised(jnp.pad(x, [(0, 0), *padding, (0, 0)]))
    offsets = np.arange(padded[0].size).reshape(padded.shape[1:])
    windows = sliding_window_view(offsets, (3, 3, channels))[::stride, ::stride]
    patches = jnp.take(padded.reshape(batch, -1), windows.ravel(), axis=1, mode="clip")
    y = patches.reshape(-1, 9 * channels) @ kernel.reshape(9 * channels, -1)
    return y.reshape(batch, *windows.shape[:2], -1)
