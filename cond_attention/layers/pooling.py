"""Max pooling in place of `nn.max_pool`, whose gradient is slow and whose ONNX form fails."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cond_attention.layers.shapes import FeatureMap

Windows = Float[Array, "batch rows window_height columns window_width channels"]
Indices = Int[Array, "batch rows columns channels"]  # Row-major indices into each window.


def max_pool(x: FeatureMap, size: int, rows_only: bool = False) -> FeatureMap:
    """Max-pools over non-overlapping windows, which are one column wide if `rows_only` is true.

    It uses SAME padding, which gives the paper's sizes of 27, 14, 7, 4 and 2.
    """
    if size == 1:
        return x
    window = (size, 1 if rows_only else size)
    padding = jax.lax.padtype_to_pads(x.shape[1:3], window, window, "SAME")
    x = jnp.pad(x, [(0, 0), *padding, (0, 0)], constant_values=-jnp.inf)
    batch, height, width, _ = x.shape
    return _maximum(x.reshape(batch, height // size, size, width // window[1], window[1], -1))


def overlapping_max_pool(x: FeatureMap) -> FeatureMap:
    """Max-pools over 3x3 windows with a stride of 2 and a padding of 1, as a ResNet does."""
    x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=-jnp.inf)
    x = jnp.maximum(jnp.maximum(x[:, :-2:2], x[:, 1:-1:2]), x[:, 2::2])
    return jnp.maximum(jnp.maximum(x[:, :, :-2:2], x[:, :, 1:-1:2]), x[:, :, 2::2])


@jax.custom_jvp
def _maximum(windows: Windows) -> FeatureMap:
    return _maximum_and_index(windows)[0]


def _maximum_and_index(windows: Windows) -> tuple[FeatureMap, Indices]:
    """Returns each window's maximum and where it is.

    The gradient of `jnp.max` finds the maximum by testing for equality. That can fail when XLA
    recomputes the input and rounds it differently, so the index is recorded instead.
    """
    height, width = windows.shape[2], windows.shape[4]
    maximum = windows[:, :, 0, :, 0]
    argmax = jnp.zeros(maximum.shape, np.min_scalar_type(height * width))
    for index in range(1, height * width):
        value = windows[:, :, index // width, :, index % width]
        is_larger = value > maximum
        maximum = jnp.where(is_larger, value, maximum)
        argmax = jnp.where(is_larger, index, argmax)
    return maximum, argmax


@_maximum.defjvp
def _maximum_jvp(
    primals: tuple[Windows], tangents: tuple[Windows]
) -> tuple[FeatureMap, FeatureMap]:
    """Selects the tangent at each maximum.

    The transpose of this is one elementwise pass, which XLA fuses with the next. Differentiating
    the loop above would concatenate one array for each index instead.
    """
    [windows], [tangent] = primals, tangents
    maximum, argmax = _maximum_and_index(windows)
    height, width = windows.shape[2], windows.shape[4]
    indices = jnp.arange(height * width, dtype=argmax.dtype).reshape(height, 1, width, 1)
    is_maximum = argmax[:, :, None, :, None] == indices
    return maximum, jnp.where(is_maximum, tangent, 0).sum(axis=(2, 4))
