"""The reader's encoder: He et al. 2019, Table 1, at any width and depth."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt

from cond_attention.errors import InputError, suggest
from cond_attention.models import winograd

xavier = nn.initializers.xavier_uniform()
Windows = Float[Array, "batch rows size columns size channels"]
Pooled = Float[Array, "batch rows columns channels"]
Places = UInt[Array, "batch rows columns channels"]


class Features(NamedTuple):
    local: dict[str, Float[Array, "batch height width channels"]]  # By layer name: "conv4_3".
    summary: Float[Array, "batch hidden"]  # The global feature G.

    def layer(self, name: str) -> Float[Array, "batch height width channels"]:
        if name not in self.local:
            raise InputError(
                f"model.attend: there is no layer {name!r}; {suggest(name, self.local)}"
            )
        return self.local[name]


def max_pool(
    x: Float[Array, "batch height width channels"], size: int
) -> Float[Array, "batch rows columns channels"]:
    """`nn.max_pool` with a cheaper gradient. SAME gives the paper's 27, 14, 7, 4, 2."""
    if size == 1:
        return x
    padding = jax.lax.padtype_to_pads(x.shape[1:3], (size, size), (size, size), "SAME")
    x = jnp.pad(x, [(0, 0), *padding, (0, 0)], constant_values=-jnp.inf)
    batch, height, width, channels = x.shape
    return _largest(x.reshape(batch, height // size, size, width // size, size, channels), size)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _largest(windows: Windows, size: int) -> Pooled:
    return _largest_and_place(windows, size)[0]


def _largest_and_place(windows: Windows, size: int) -> tuple[Pooled, Places]:
    """jnp.max's gradient finds the maximum by equality, which a recomputed value can miss."""
    best = windows[:, :, 0, :, 0]
    place = jnp.zeros(best.shape, np.min_scalar_type(size**2))
    for index in range(1, size**2):
        value = windows[:, :, index // size, :, index % size]
        best, place = jnp.where(value > best, value, best), jnp.where(value > best, index, place)
    return best, place


def _to_places(size: int, place: Places, gradient: Pooled) -> tuple[Windows]:
    """One pass, which XLA joins to the next. Automatic differentiation would concatenate."""
    places = jnp.arange(size**2, dtype=place.dtype).reshape(size, 1, size, 1)
    return (jnp.where(place[:, :, None, :, None] == places, gradient[:, :, None, :, None], 0),)


_largest.defvjp(_largest_and_place, _to_places)


def _with_still_bias(*arrays: Any, **options: Any) -> list[Any]:
    """Batch norm takes a bias out again, so its gradient is zero and need not be summed."""
    x, kernel, bias = arrays
    return nn.dtypes.promote_dtype(x, kernel, jax.lax.stop_gradient(bias), **options)


def check_blocks(*columns: Sequence[int]) -> None:
    if len(set(map(len, columns))) > 1:
        raise InputError("model.widths, model.depths and model.pools need one entry a block.")


class CNN(nn.Module):
    """Blocks of 3x3 convolution, batch norm and ReLU, then one dense layer."""

    widths: Sequence[int]  # Channels of each block.
    depths: Sequence[int]  # Convolutions in each block.
    pools: Sequence[int]  # Max pooling after each block; 1 is none.
    hidden: int  # 0 leaves the dense layer out.
    first_stride: int
    dropout: float  # Scales the paper's rates.
    norm_momentum: float
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None  # Batch statistics are shared along this axis.

    @nn.compact
    def __call__(self, x: Float[Array, "batch height width 3"], train: bool) -> Features:
        def drop(x: Array, rate: float) -> Array:
            return nn.Dropout(rate * self.dropout, deterministic=not train)(x)

        check_blocks(self.widths, self.depths, self.pools)
        local = {}
        blocks = zip(self.widths, self.depths, self.pools, strict=True)
        for block, (width, depth, pool) in enumerate(blocks, start=1):
            for layer in range(1, depth + 1):
                name, first = f"conv{block}_{layer}", block == layer == 1
                x = nn.Conv(
                    width,
                    (3, 3),
                    self.first_stride if first else 1,
                    kernel_init=xavier,
                    dtype=self.dtype,
                    # It takes longer to compile, which only training repays.
                    conv_general_dilated=winograd.convolution if train else None,
                    promote_dtype=_with_still_bias if train else nn.dtypes.promote_dtype,
                    name=name,
                )(x)
                x = nn.BatchNorm(
                    use_running_average=not train,
                    momentum=self.norm_momentum,
                    epsilon=1e-3,
                    dtype=self.dtype,
                    axis_name=self.axis_name,
                    name=f"norm{block}_{layer}",
                )(x)
                x = local[name] = nn.relu(x)
                if layer < depth:
                    x = drop(x, 0.3 if first else 0.4)
            x = max_pool(x, pool)
        x = x.reshape(len(x), -1)
        if not self.hidden:
            return Features(local, x)
        x = nn.Dense(self.hidden, kernel_init=xavier, dtype=self.dtype, name="fc")(x)
        return Features(local, drop(nn.relu(x), 0.5))
