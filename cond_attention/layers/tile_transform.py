"""The linear maps between a feature map and the points of its tiles, in Winograd's algorithm.

A map has one sparse matrix for the rows and another for the columns. Each matrix is applied as a
weighted sum of a few gathers, which XLA compiles to one vectorised loop. JAX would differentiate a
gather into a scatter, which is many times slower. The map is therefore a JAX primitive, whose
transpose applies the transposed matrices with gathers too.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float

from cond_attention.layers.materialise import materialised
from cond_attention.layers.shapes import FeatureMap

Points = Float[Array, "row_points column_points batch tile_rows tile_columns channels"]


@dataclasses.dataclass(frozen=True, eq=False)
class TileTransform:
    """A linear map, given as the weight of each row and each column in each point of each tile."""

    rows: Float[np.ndarray, "row_points tile_rows height"]
    columns: Float[np.ndarray, "column_points tile_columns width"]

    def __call__(self, x: FeatureMap) -> Points:
        return _primitive.bind(x, transform=self, transposed=False)

    def transposed(self, points: Points) -> FeatureMap:
        return _primitive.bind(points, transform=self, transposed=True)


def _to_points(transform: TileTransform, x: FeatureMap) -> Points:
    x = _multiply_axis(transform.rows, materialised(x), axis=1)
    x = _multiply_axis(transform.columns, materialised(x), axis=3)
    return x.transpose(1, 3, 0, 2, 4, 5)


def _from_points(transform: TileTransform, points: Points) -> FeatureMap:
    rows, columns = np.concatenate(transform.rows), np.concatenate(transform.columns)
    x = points.transpose(2, 0, 3, 1, 4, 5).reshape(-1, len(rows), len(columns), points.shape[-1])
    x = materialised(_multiply_axis(columns.T, x, axis=2))
    return materialised(_multiply_axis(rows.T, x, axis=1))


def _multiply_axis(matrix: Float[np.ndarray, "*outputs inputs"], x: Array, axis: int) -> Array:
    """Multiplies one axis of `x` by a sparse matrix, whose output axes take that axis's place.

    Each value is read several times, so `x` should be in memory rather than computed on demand.
    """
    terms = np.count_nonzero(matrix, axis=-1).max()
    indices = np.argsort(matrix == 0, axis=-1, kind="stable")  # The nonzero entries come first.
    weights = np.take_along_axis(matrix, indices, axis=-1).astype(x.dtype)
    weights = weights.reshape(*matrix.shape[:-1], *[1] * (x.ndim - axis - 1), -1)
    return functools.reduce(
        jnp.add,
        (weights[..., i] * x.take(indices[..., i], axis, mode="clip") for i in range(terms)),
    )


# The rest defines the primitive: its value, its type, its transpose and its rule for `vmap`.


def _evaluate(x: Array, *, transform: TileTransform, transposed: bool) -> Array:
    return _from_points(transform, x) if transposed else _to_points(transform, x)


def _result_type(x: Any, *, transform: TileTransform, transposed: bool) -> Any:
    row_points, tile_rows, height = transform.rows.shape
    column_points, tile_columns, width = transform.columns.shape
    *_, batch, _, _, channels = x.shape
    if transposed:
        return x.update(shape=(batch, height, width, channels))
    return x.update(shape=(row_points, column_points, batch, tile_rows, tile_columns, channels))


def _transpose(cotangent: Array, _: Any, *, transform: TileTransform, transposed: bool) -> Any:
    return [_primitive.bind(cotangent, transform=transform, transposed=not transposed)]


def _vectorise(arguments: Sequence[Array], axes: Sequence[int], **params: Any) -> tuple[Array, int]:
    """Transforms each mapped array as further channels, since no channel affects another."""
    [x], [axis] = arguments, axes
    x = jnp.moveaxis(x, axis, -2)
    result = _primitive.bind(jax.lax.collapse(x, x.ndim - 2), **params)
    return result.reshape(*result.shape[:-1], *x.shape[-2:]), result.ndim - 1


_primitive = Primitive("tile_transform")
_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(_result_type)
mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate, multiple_results=False))
ad.deflinear2(_primitive, _transpose)
batching.primitive_batchers[_primitive] = _vectorise
