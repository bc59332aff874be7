"""A projection of an encoder's features that stands a high learning rate."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

_PACE = 0.1


class SlowProjection(nn.Module):
    """Adam moves every weight at about its rate, and thousands of correlated inputs add that up.

    A plain layer therefore grows, in a few directions only, until it saturates the gates that it
    feeds. Here the inputs are a tenth and the weights ten times as large, so it learns at a tenth
    of the rate, and batch norm removes what all images share.
    """

    width: int
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: Float[Array, "*any c"], train: bool) -> Float[Array, "*any width"]:
        large = nn.initializers.variance_scaling(_PACE**-2, "fan_in", "truncated_normal")
        x = nn.Dense(self.width, False, self.dtype, kernel_init=large, name="linear")(_PACE * x)
        plain = {"use_bias": False, "use_scale": False, "axis_name": self.axis_name}
        return nn.BatchNorm(not train, momentum=0.9, dtype=self.dtype, name="norm", **plain)(x)  # type: ignore[arg-type]
