"""Jaderberg et al. 2015, section 4.2: a CNN with one spatial transformer, or with four."""

import functools
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.scipy.ndimage import map_coordinates
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cond_attention.layers.cnn import check_blocks
from cond_attention.layers.pooling import max_pool
from cond_attention.layers.shapes import FeatureMap, Images
from cond_attention.reading.models.base import ReaderOutput, checks_images
from cond_attention.reading.models.plain import PlainReader, head


class Transformer(nn.Module):
    """A spatial transformer, which resamples its input by an affine map that it predicts.

    A small localisation network predicts the map, which starts as the identity.
    """

    convolutions: Sequence[int]  # The stride of each of the localisation network's convolutions.
    kernel: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, images: FeatureMap) -> FeatureMap:
        x = images
        for index, stride in enumerate(self.convolutions):
            x = max_pool(x, 2) if index else x
            x = nn.relu(nn.Conv(32, (self.kernel,) * 2, stride, dtype=self.dtype)(x))
        x = x.reshape(len(x), -1)
        for _ in range(2):
            x = nn.relu(nn.Dense(32, dtype=self.dtype)(x))
        change = nn.Dense(6, kernel_init=nn.initializers.zeros, dtype=float, name="affine")(x)
        theta = (jnp.eye(2, 3) + change.reshape(-1, 2, 3))[..., None, None]
        y, x = (jnp.linspace(-1, 1, side) for side in images.shape[1:3])
        points = theta[:, :, 0] * y[:, None] + theta[:, :, 1] * x + theta[:, :, 2]
        return bilinear(images, points).astype(images.dtype)


class SpatialTransformerCNN(PlainReader):
    """Reads a whole text at once with the spatial transformer CNN of Jaderberg et al. 2015.

    A spatial transformer learns an affine warp of the image, and a CNN with three dense layers then
    classifies every position. With `multi=True`, there is a transformer before each of the first
    four convolutions instead. The output has no attention maps. docs/models.md describes the
    fields.
    """

    multi: bool = False  # Use four spatial transformers instead of one.

    @nn.compact
    @checks_images
    def __call__(self, images: Images, train: bool = False) -> ReaderOutput:
        """Reads a batch of standardised images, of shape (batch, height, width, 3)."""
        x = images
        check_blocks(self.widths, self.pools)
        # The localisation networks' weights are stored at ten times the size at which they are
        # used. Under Adam, they therefore learn at a tenth of the learning rate.
        slow_transformer = nn.map_variables(
            Transformer,
            "params",
            lambda stored: optax.tree.scale(0.1, stored),
            lambda used: optax.tree.scale(10.0, used),
            init=self.is_initializing(),
        )
        strides = () if self.multi else (self.first_stride,) * 2
        for index, (width, pool) in enumerate(zip(self.widths, self.pools, strict=True)):
            if index < (4 if self.multi else 1):
                x = slow_transformer(
                    strides, self.kernel, self.dtype, name=f"transformer{index + 1}"
                )(x)
            x = max_pool(nn.relu(self.convolve(x, width, index, train)), pool)
            x = self.drop(x, 0.5 if index else 0, train)
        classify = head((self.length, self.num_classes), "classifier")
        return ReaderOutput(classify(self.dense_layers(x, 3, train)))


def bilinear(images: FeatureMap, points: Float[Array, "batch 2 rows columns"]) -> FeatureMap:
    """Samples the images at (y, x) points by bilinear interpolation, with zeros outside them.

    Coordinates run from -1 at the first pixel to 1 at the last.
    """
    last_index = jnp.array(images.shape[1:3])[:, None, None] - 1
    sample_channel = functools.partial(map_coordinates, order=1)
    sample_image = jax.vmap(
        lambda image, coordinates: sample_channel(image, list(coordinates)), (2, None), 2
    )
    return jax.vmap(sample_image)(images, (points + 1) / 2 * last_index)
