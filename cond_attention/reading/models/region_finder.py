"""A fully convolutional network that finds every line of text in an image, with its loss."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cond_attention.layers.cnn import CNN
from cond_attention.layers.convolution import convolve
from cond_attention.layers.matmul import Dense
from cond_attention.layers.shapes import FeatureMap, Images, Scalars

# reading/regions/maps.py describes the channels. The network gives the core as a logit.
Maps = Float[Array, "batch rows columns channels"]
SIZE_STEP = 64  # An image's height and width must be multiples of this.


class RegionFinder(nn.Module):
    """Predicts maps of the texts at half the image's resolution.

    It is a feature pyramid (Lin et al. 2017) on He et al.'s CNN.
    """

    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None
    fixed_norm: bool = False  # Batch norm uses its running statistics even in training.

    @nn.compact
    def __call__(self, images: Images, train: bool) -> Maps:
        widths, depths = (16, 32, 64, 96, 144, 160), (1, 2, 3, 3, 3, 2)
        cnn = CNN(
            widths=widths,
            depths=depths,
            pools=(2, 2, 2, 2, 2, 1),
            hidden=0,
            first_stride=2,
            dropout=0.0,
            norm_momentum=0.98,
            dtype=self.dtype,
            axis_name=self.axis_name,
            fixed_norm=self.fixed_norm,
            name="encoder",
        )
        layers = cnn(images, train).local
        x = layers["conv6_2"]
        for block in (5, 4, 3, 2):
            width = widths[block - 1]
            x = Dense(width, use_bias=False, dtype=self.dtype, name=f"down{block}")(x)
            x = _doubled(x) + layers[f"conv{block}_{depths[block - 1]}"]
            x = convolve(
                x, width, 3, 1, train, use_bias=False, dtype=self.dtype, name=f"merge{block}"
            )
            norm = nn.BatchNorm(
                self.fixed_norm or not train,
                momentum=0.98,
                dtype=self.dtype,
                axis_name=self.axis_name,
                name=f"norm{block}",
            )
            x = nn.relu(norm(x))
        # Each position of the last layer predicts four cells of the maps.
        head = nn.Dense(
            2 * 2 * 4, kernel_init=nn.initializers.zeros, dtype=self.dtype, name="classifier"
        )
        batch, rows, columns, _ = x.shape
        cells = head(x).astype(jnp.float32).reshape(batch, rows, columns, 2, 2, 4)
        maps = cells.swapaxes(2, 3).reshape(batch, 2 * rows, 2 * columns, 4)
        return maps - jnp.array([2.0, 0, 0, 0])  # Most cells are background.


def _doubled(x: FeatureMap) -> FeatureMap:
    return x.repeat(2, axis=1).repeat(2, axis=2)


def losses(predicted: Maps, targets: Maps) -> Scalars:
    """Returns the loss terms for the cores, and for the heights and directions inside them."""
    logits, is_core, weights = predicted[..., 0], targets[..., 0], targets[..., 4]
    cross_entropy = optax.sigmoid_binary_cross_entropy(logits, is_core)
    # The Dice loss of each image keeps a few small texts from being lost in the background.
    probabilities = jax.nn.sigmoid(logits)
    overlap = (weights * probabilities * is_core).sum(axis=(1, 2))
    total = (weights * (probabilities + is_core)).sum(axis=(1, 2))
    core_weights = weights * is_core / ((weights * is_core).sum() + 1)
    errors = jnp.abs(predicted[..., 1:] - targets[..., 1:4])
    return {
        "core": 5 * (weights * cross_entropy).mean(),
        "dice": 1 - ((2 * overlap + 200) / (total + 200)).mean(),
        "height": (core_weights * errors[..., 0]).sum(),
        "direction": 0.5 * (core_weights * errors[..., 1:].sum(axis=-1)).sum(),
    }
