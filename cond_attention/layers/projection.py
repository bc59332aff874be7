"""A projection of an encoder's features that stays stable at a high learning rate."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cond_attention.layers.matmul import Dense

_LEARNING_RATE_SCALE = 0.1


class SlowProjection(nn.Module):
    """Applies a linear layer that learns at a tenth of the learning rate, and then batch norm.

    Adam moves every weight by about the learning rate, and thousands of correlated inputs add those
    changes up. A plain layer therefore grows, in a few directions only, until it saturates the
    gates that it feeds. Here the inputs are scaled by a tenth and the weights start ten times as
    large, which slows the learning tenfold. Batch norm removes what all images have in common.
    """

    width: int
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: Float[Array, "*any c"], train: bool) -> Float[Array, "*any width"]:
        large_init = nn.initializers.variance_scaling(
            _LEARNING_RATE_SCALE**-2, "fan_in", "truncated_normal"
        )
        linear = Dense(
            self.width, use_bias=False, dtype=self.dtype, kernel_init=large_init, name="linear"
        )
        x = linear(_LEARNING_RATE_SCALE * x)
        options = {"use_bias": False, "use_scale": False, "axis_name": self.axis_name}
        return nn.BatchNorm(not train, momentum=0.9, dtype=self.dtype, name="norm", **options)(x)  # type: ignore[arg-type]
