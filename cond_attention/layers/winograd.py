"""A fast 3x3 convolution for CPUs, where XLA's own is slow.

Winograd's F(4x4, 3x3) (Lavin and Gray 2016) computes each 4x4 tile of the output with 36
multiplications instead of 144. It treats a tile and the kernel as polynomials, and multiplies their
values at a few points. Over all tiles and channels, each point gives one matrix multiplication.
"""

import functools
import math

import numpy as np
from jaxtyping import Array, Float

from cond_attention.layers.matmul import matmul
from cond_attention.layers.shapes import FeatureMap
from cond_attention.layers.tile_transform import TileTransform

Kernel = Float[Array, "3 3 channels outputs"]

# The finite points for each side of a tile. The last point is always infinity. With these points
# even bfloat16 multiplications give an error of only 1%.
_POINTS = {2: (0, 1, -1), 4: (0, 0.5**0.5, -(0.5**0.5), 2**0.5, -(2**0.5))}


def winograd_convolution(x: FeatureMap, kernel: Kernel) -> FeatureMap:
    """Computes a 3x3 convolution with stride 1 and SAME padding."""
    batch, height, width, channels = x.shape
    # Larger tiles need fewer multiplications but a larger transformed kernel, which pays only if
    # there are enough of them.
    tile = 4 if batch * height * width >= 8 * channels else 2
    input_transform, kernel_transform, output_transform = _transforms(tile, height, width)
    points = input_transform(x)
    count = (tile + 2) ** 2
    weights = kernel_transform(kernel.reshape(1, 3, 3, -1)).reshape(count, channels, -1)
    products = matmul(points.reshape(count, -1, channels), weights)
    return output_transform.transposed(products.reshape(*points.shape[:-1], -1))


@functools.cache
def _transforms(tile: int, height: int, width: int) -> tuple[TileTransform, ...]:
    """Returns Lavin and Gray's transforms B^T, G and A, for a feature map of this size."""

    def evaluation(terms: int) -> Float[np.ndarray, "points terms"]:
        """Returns the matrix that evaluates a polynomial with this many terms at the points."""
        return np.vstack([np.vander(_POINTS[tile], terms, increasing=True), np.eye(terms)[-1]])

    interpolation = np.linalg.inv(evaluation(tile + 2)).T.round(12)
    kernel_matrix = evaluation(3)[:, None]
    return (
        TileTransform(*(_for_each_tile(interpolation, tile, size) for size in (height, width))),
        TileTransform(kernel_matrix, kernel_matrix),
        TileTransform(*(_for_each_tile(evaluation(tile), tile, size) for size in (height, width))),
    )


def _for_each_tile(
    matrix: Float[np.ndarray, "points span"], tile: int, size: int
) -> Float[np.ndarray, "points tiles size"]:
    """Centres a copy of the matrix on each tile of an axis, and drops what lies off the axis.

    That has the effect of padding the axis with zeros.
    """
    points, span = matrix.shape
    tiles = math.ceil(size / tile)
    margin = (span - tile) // 2
    padded = np.zeros((points, tiles, tiles * tile + 2 * margin))
    for index in range(tiles):
        padded[:, index, index * tile : index * tile + span] = matrix
    return padded[..., margin : margin + size]
