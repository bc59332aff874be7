"""What the plain convolutional readers share."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cond_attention.models import winograd

Images = Float[Array, "batch height width channels"]
he = nn.initializers.he_uniform()


class PlainReader(nn.Module):
    """Batch norm is in neither paper. It lets `:small` learn in minutes."""

    num_classes: int
    length: int
    kernel: int = 5
    first_stride: int = 1
    dense: int = 3072
    batch_norm: bool = False
    cnn_dropout: float = 1.0
    norm_momentum: float = 0.99
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    def convolve(self, x: Images, width: int, index: int, train: bool) -> Images:
        fast = winograd.convolution if train and self.kernel == 3 else None
        x = nn.Conv(
            width,
            (self.kernel, self.kernel),
            1 if index else self.first_stride,
            kernel_init=he,
            dtype=self.dtype,
            conv_general_dilated=fast,
            name=f"conv{index + 1}",
        )(x)
        return self.normalise(x, f"norm{index + 1}", train)

    def normalise(self, x: Array, name: str, train: bool) -> Array:
        if not self.batch_norm:
            return x
        options = {"momentum": self.norm_momentum, "epsilon": 1e-3, "dtype": self.dtype}
        return nn.BatchNorm(not train, axis_name=self.axis_name, name=name, **options)(x)  # type: ignore[arg-type]

    def drop(self, x: Array, rate: float, train: bool) -> Array:
        return nn.Dropout(rate * self.cnn_dropout, deterministic=not train)(x)

    def connect(self, x: Images, layers: int, train: bool) -> Float[Array, "batch dense"]:
        x = x.reshape(len(x), -1)
        for number in range(1, layers + 1):
            x = nn.Dense(self.dense, kernel_init=he, dtype=self.dtype, name=f"fc{number}")(x)
            x = self.drop(nn.relu(self.normalise(x, f"fc_norm{number}", train)), 0.5, train)
        return x


def head(shape: int | tuple[int, ...], name: str) -> nn.Module:
    return nn.DenseGeneral(shape, kernel_init=nn.initializers.normal(0.01), dtype=float, name=name)


def bilinear(images: Images, points: Float[Array, "batch 2 rows columns"]) -> Images:
    """Samples at (y, x), from -1 at the first pixel to 1 at the last. Outside it is 0."""
    last = jnp.array(images.shape[1:3])[:, None, None] - 1
    one = functools.partial(map_coordinates, order=1)
    channels = jax.vmap(lambda image, at: one(image, list(at)), (2, None), 2)
    return jax.vmap(channels)(images, (points + 1) / 2 * last)
