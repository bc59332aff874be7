"""A fast 3x3 convolution for CPUs, where XLA's own is slow. Accelerators use XLA's.

Winograd's F(2x2, 3x3) (Lavin and Gray 2016) computes each 2x2 tile of the output with 16
multiplications instead of 36. Over all tiles and channels, these form 16 independent matrix
multiplications, which XLA runs in parallel.
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cond_attention.layers.shapes import FeatureMap

Kernel = Float[Array, "3 3 channels outputs"]
Points = list[Float[Array, "tiles channels"]]  # One array for each position in a tile, row by row.

# This is Lavin and Gray's kernel transform G. Its Kronecker square applies it along both axes.
_G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
_KERNEL_TO_POINTS = np.kron(_G, _G)


@jax.custom_jvp
def winograd_convolution(x: FeatureMap, kernel: Kernel) -> FeatureMap:
    """Computes a 3x3 convolution with stride 1 and SAME padding."""
    return jax.lax.platform_dependent(x, kernel, cpu=_convolve, default=_native)


@winograd_convolution.defjvp
def _convolution_jvp(
    primals: tuple[FeatureMap, Kernel], tangents: tuple[FeatureMap, Kernel]
) -> tuple[FeatureMap, FeatureMap]:
    """Defines the tangent as the transpose of the fast backward pass.

    Reverse mode transposes it again, and so runs that pass. A `custom_vjp` would do the same, but
    it would rule out forward mode.
    """
    y = winograd_convolution(*primals)
    [tangent] = jax.linear_transpose(functools.partial(_backward, *primals), y)(tangents)
    return y, tangent


def _backward(x: FeatureMap, kernel: Kernel, dy: FeatureMap) -> tuple[FeatureMap, Kernel]:
    """Returns the gradients of the input and the kernel, given the gradient of the output."""

    def native(x: FeatureMap, kernel: Kernel, dy: FeatureMap) -> tuple[FeatureMap, Kernel]:
        return jax.vjp(_native, x, kernel)[1](dy)

    return jax.lax.platform_dependent(x, kernel, dy, cpu=_gradients, default=native)


def _native(x: FeatureMap, kernel: Kernel) -> FeatureMap:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)


@jax.jit
def _convolve(x: FeatureMap, kernel: Kernel) -> FeatureMap:
    """Transforms the input and the kernel, multiplies them, and transforms the result back."""
    batch, height, width, channels = x.shape
    rows = (height + 1) // 2
    columns = (width + 1) // 2
    weights = (_KERNEL_TO_POINTS @ kernel.reshape(9, -1)).reshape(16, channels, -1)
    products = [points @ w for points, w in zip(_input_points(x), weights, strict=True)]
    y = _transform_2d(lambda a, b, c, d: (a + b + c, b - c - d), products)
    y = [points.reshape(batch * rows, columns, -1) for points in y]
    tiles = jnp.stack([jnp.stack(y[:2], axis=2), jnp.stack(y[2:], axis=2)], axis=1)
    return tiles.reshape(batch, 2 * rows, 2 * columns, -1)[:, :height, :width]


@jax.jit
def _gradients(x: FeatureMap, kernel: Kernel, dy: FeatureMap) -> tuple[FeatureMap, Kernel]:
    """Computes the gradients of the input and the kernel with Winograd's transforms."""
    d_products = _transform_2d(lambda a, b: (a, a + b, a - b, -b), _tiles(dy, margin=0))
    d_weights = jnp.stack([a.T @ b for a, b in zip(_input_points(x), d_products, strict=True)])
    d_kernel = (_KERNEL_TO_POINTS.T @ d_weights.reshape(16, -1)).reshape(kernel.shape)
    return _convolve(dy, kernel[::-1, ::-1].mT), d_kernel


def _input_points(x: FeatureMap) -> Points:
    """Applies Winograd's input transform to each 4x4 tile of the input."""
    return _transform_2d(lambda a, b, c, d: (a - c, b + c, c - b, b - d), _tiles(x, margin=1))


def _tiles(x: FeatureMap, margin: int) -> Points:
    """Splits a feature map into 2x2 tiles, each extended by `margin` on every side."""
    _, height, width, channels = x.shape
    x = jnp.pad(x, [(0, 0), (margin, margin + height % 2), (margin, margin + width % 2), (0, 0)])
    return [
        x[:, i : i + height : 2, j : j + width : 2].reshape(-1, channels)
        for i, j in np.ndindex(2 + 2 * margin, 2 + 2 * margin)
    ]


def _transform_2d(transform: Callable[..., Sequence[Array]], points: Points) -> Points:
    """Applies a one-dimensional transform to each tile's columns, and then to its rows."""
    side = round(len(points) ** 0.5)
    columns = [transform(*points[j::side]) for j in range(side)]
    return [point for row in zip(*columns, strict=True) for point in transform(*row)]
