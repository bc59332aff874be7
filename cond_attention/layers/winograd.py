"""A 3x3 convolution for a CPU, where XLA's own is slow. Accelerators keep theirs.

Winograd's F(2x2, 3x3) (Lavin and Gray 2016) makes each 2x2 tile of the output from 16 products
instead of 36. They form 16 independent matrix products, which XLA runs side by side.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Images = Float[Array, "batch height width channels"]
Kernel = Float[Array, "3 3 channels outputs"]
Points = list[Float[Array, "tiles channels"]]  # One array for each place in a tile, row by row.

_G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
_KERNEL_TO_POINTS = np.kron(_G, _G)
# With fewer, moving the points through memory costs more than the products save.
_MIN_CHANNELS = 32


def convolution(x: Images, kernel: Kernel, strides: Sequence[int], *args: Any, **kw: Any) -> Images:
    """For `nn.Conv`'s `conv_general_dilated`, with a 3x3 kernel and SAME padding."""

    def native(x: Images, kernel: Kernel) -> Images:
        return jax.lax.conv_general_dilated(x, kernel, strides, *args, **kw)

    if x.dtype == jnp.float32 and x.shape[-1] <= 3:
        patches = functools.partial(_from_patches, stride=strides[0])
        return jax.lax.platform_dependent(x, kernel, cpu=patches, default=native)
    if x.dtype == jnp.float32 and x.shape[-1] >= _MIN_CHANNELS and max(strides) == 1:
        return _by_platform(x, kernel)
    return native(x, kernel)


def _from_patches(x: Images, kernel: Kernel, stride: int) -> Images:
    """An image has so few channels that one product over whole patches is fastest."""
    batch, height, width, _ = x.shape
    padding = jax.lax.padtype_to_pads((height, width), (3, 3), (stride, stride), "SAME")
    x = jnp.pad(x, [(0, 0), *padding, (0, 0)])
    shifts = [x[:, i : i + height : stride, j : j + width : stride] for i, j in np.ndindex(3, 3)]
    patches = jnp.concatenate(shifts, axis=-1)
    y = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(patches.shape[-1], -1)
    return y.reshape(batch, *patches.shape[1:3], -1)


@jax.custom_vjp
def _by_platform(x: Images, kernel: Kernel) -> Images:
    return jax.lax.platform_dependent(x, kernel, cpu=_convolve, default=_native)


def _backward(inputs: tuple[Images, Kernel], dy: Images) -> tuple[Images, Kernel]:
    def native(x: Images, kernel: Kernel, dy: Images) -> tuple[Images, Kernel]:
        return jax.vjp(_native, x, kernel)[1](dy)

    return jax.lax.platform_dependent(*inputs, dy, cpu=_gradients, default=native)


_by_platform.defvjp(lambda *inputs: (_by_platform(*inputs), inputs), _backward)


def _native(x: Images, kernel: Kernel) -> Images:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)


@jax.jit
def _convolve(x: Images, kernel: Kernel) -> Images:
    batch, height, width, channels = x.shape
    rows, columns = (height + 1) // 2, (width + 1) // 2
    weights = (_KERNEL_TO_POINTS @ kernel.reshape(9, -1)).reshape(16, channels, -1)
    products = [points @ w for points, w in zip(_input_points(x), weights, strict=True)]
    y = _both_ways(lambda a, b, c, d: (a + b + c, b - c - d), products)
    y = [points.reshape(batch * rows, columns, -1) for points in y]
    tiles = jnp.stack([jnp.stack(y[:2], axis=2), jnp.stack(y[2:], axis=2)], axis=1)
    return tiles.reshape(batch, 2 * rows, 2 * columns, -1)[:, :height, :width]


@jax.jit
def _gradients(x: Images, kernel: Kernel, dy: Images) -> tuple[Images, Kernel]:
    spread = _both_ways(lambda a, b: (a, a + b, a - b, -b), _tiles(dy, margin=0))
    sums = jnp.stack([a.T @ b for a, b in zip(_input_points(x), spread, strict=True)])
    d_kernel = (_KERNEL_TO_POINTS.T @ sums.reshape(16, -1)).reshape(kernel.shape)
    return _convolve(dy, kernel[::-1, ::-1].mT), d_kernel


def _input_points(x: Images) -> Points:
    return _both_ways(lambda a, b, c, d: (a - c, b + c, c - b, b - d), _tiles(x, margin=1))


def _tiles(x: Images, margin: int) -> Points:
    """Every 2x2 tile, with a margin around it."""
    _, height, width, channels = x.shape
    x = jnp.pad(x, [(0, 0), (margin, margin + height % 2), (margin, margin + width % 2), (0, 0)])
    return [
        x[:, i : i + height : 2, j : j + width : 2].reshape(-1, channels)
        for i, j in np.ndindex(2 + 2 * margin, 2 + 2 * margin)
    ]


def _both_ways(transform: Callable[..., Sequence[Array]], points: Points) -> Points:
    """Transforms a tile's columns, and then its rows."""
    side = round(len(points) ** 0.5)
    columns = [transform(*points[j::side]) for j in range(side)]
    return [point for row in zip(*columns, strict=True) for point in transform(*row)]
