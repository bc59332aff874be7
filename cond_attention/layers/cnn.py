"""The reader's encoder: He et al. 2019, Table 1, at any width and depth."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

from cond_attention.errors import InputError, suggest
from cond_attention.layers.convolution import convolve
from cond_attention.layers.matmul import Dense
from cond_attention.layers.pooling import max_pool
from cond_attention.layers.shapes import FeatureMap, Images, Vectors

xavier = nn.initializers.xavier_uniform()


class Layers(NamedTuple):
    """The outputs of the CNN: every convolution's feature map, and one vector for each image."""

    local: dict[str, FeatureMap]  # The feature maps by layer name, such as "conv4_3".
    summary: Vectors  # The global feature G.

    def layer(self, name: str) -> FeatureMap:
        """Returns the named feature map, or raises an error that suggests another name."""
        if name not in self.local:
            raise InputError(
                f"model.attend: there is no layer {name!r}; {suggest(name, self.local)}"
            )
        return self.local[name]


def _promote_with_frozen_bias(*arrays: Any, **options: Any) -> list[Any]:
    """Promotes a convolution's arrays to a common dtype, and stops the gradient of its bias.

    The bias needs no gradient. The batch norm that follows subtracts it again or, if its statistics
    are fixed, has a bias of its own to learn.
    """
    x, kernel, bias = arrays
    return nn.dtypes.promote_dtype(x, kernel, jax.lax.stop_gradient(bias), **options)


def check_blocks(*settings: Sequence[int]) -> None:
    """Raises an error unless the per-block settings all have the same length."""
    if len(set(map(len, settings))) > 1:
        raise InputError("model.widths, model.depths and model.pools need one entry a block.")


class CNN(nn.Module):
    """Applies blocks of 3x3 convolution, batch norm and ReLU, and then one dense layer."""

    widths: Sequence[int]  # Channels of each block.
    depths: Sequence[int]  # Convolutions in each block.
    pools: Sequence[int]  # Size of the max pooling after each block; 1 is none.
    hidden: int  # Width of the dense layer; 0 leaves it out.
    first_stride: int  # Stride of the first convolution.
    dropout: float  # Multiplier of the paper's dropout rates.
    norm_momentum: float
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None  # Batch statistics are shared along this axis.
    column_pools: int = 0  # How many of the first blocks also pool horizontally; 0 means all.
    fixed_norm: bool = False  # Batch norm uses its running statistics even in training.
    layer_norm: bool = False  # Layer norm replaces batch norm.

    @nn.compact
    def __call__(self, x: Images, train: bool) -> Layers:
        def drop(x: Array, rate: float) -> Array:
            return nn.Dropout(rate * self.dropout, deterministic=not train)(x)

        check_blocks(self.widths, self.depths, self.pools)
        local = {}
        promote = (
            _promote_with_frozen_bias if train and not self.layer_norm else nn.dtypes.promote_dtype
        )
        blocks = zip(self.widths, self.depths, self.pools, strict=True)
        for block, (width, depth, pool) in enumerate(blocks, start=1):
            for layer in range(1, depth + 1):
                name = f"conv{block}_{layer}"
                is_first = block == layer == 1
                stride = self.first_stride if is_first else 1
                options = {"kernel_init": xavier, "dtype": self.dtype, "name": name}
                x = convolve(x, width, 3, stride, train, promote_dtype=promote, **options)
                x = nn.relu(self._norm(f"norm{block}_{layer}", train)(x))
                local[name] = x
                if layer < depth:
                    x = drop(x, 0.3 if is_first else 0.4)
            x = max_pool(x, pool, rows_only=0 < self.column_pools < block)
        x = x.reshape(len(x), -1)
        if not self.hidden:
            return Layers(local, x)
        x = Dense(self.hidden, kernel_init=xavier, dtype=self.dtype, name="fc")(x)
        return Layers(local, drop(nn.relu(x), 0.5))

    @nn.nowrap
    def _norm(self, name: str, train: bool) -> nn.Module:
        if self.layer_norm:
            return nn.LayerNorm(epsilon=1e-3, dtype=self.dtype, name=name)
        return nn.BatchNorm(
            use_running_average=self.fixed_norm or not train,
            momentum=self.norm_momentum,
            epsilon=1e-3,
            dtype=self.dtype,
            axis_name=self.axis_name,
            name=name,
        )
