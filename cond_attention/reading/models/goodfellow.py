"""Goodfellow et al. 2013: a deep CNN with one head for the length and one for each digit."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cond_attention.layers.cnn import check_blocks
from cond_attention.layers.pooling import max_pool
from cond_attention.layers.shapes import FeatureMap, Images
from cond_attention.reading.models.base import Logits, ReaderOutput, checks_images
from cond_attention.reading.models.plain import PlainReader, he, head


class Goodfellow(PlainReader):
    """Reads a whole text at once with the deep CNN of Goodfellow et al. 2013, without attention.

    The convolutions, of which the first uses maxout, are followed by an optional locally connected
    layer and two dense layers. One head predicts the text's length, and one head for each position
    predicts its character. The output combines the heads into logits of the same form as those of
    the other readers. docs/models.md describes the fields.
    """

    local: bool = True  # Include the locally connected layer; False gives the 10-layer CNN.

    @nn.compact
    @checks_images
    def __call__(self, images: Images, train: bool = False) -> ReaderOutput:
        """Reads a batch of standardised images, of shape (batch, height, width, 3)."""
        x = images
        check_blocks(self.widths, self.pools)
        for index, (width, stride) in enumerate(zip(self.widths, self.pools, strict=True)):
            if index:
                x = nn.relu(self.convolve(x, width, index, train))
            else:
                x = _maximum(*jnp.split(self.convolve(x, 3 * width, 0, train), 3, -1))  # Maxout.
            x = _pool(x, stride)
            # Subtractive normalisation removes the mean over 3x3 positions and all channels.
            x -= nn.avg_pool(
                x.mean(-1, keepdims=True), (3, 3), padding="SAME", count_include_pad=False
            )
            x = self.drop(x, 0.2, train)
        if self.local:
            x = nn.ConvLocal(
                x.shape[-1], (3, 3), kernel_init=_local_init, dtype=self.dtype, name="local"
            )(x)
            x = self.drop(nn.relu(self.normalise(x, "local_norm", train)), 0.2, train)
        x = self.dense_layers(x, 2, train)
        lengths = head(self.length + 1, "lengths")(x)
        digits = head((self.length, self.num_classes - 1), "digits")(x)
        return ReaderOutput(as_sequence(lengths, digits), stops=True)


def as_sequence(lengths: Float[Array, "batch n+1"], digits: Float[Array, "batch n k"]) -> Logits:
    """Combines the length head and the digit heads into logits for each position.

    The product of the resulting probabilities, up to the first blank, is P(length) times each
    P(digit). At each position, the blank's odds are those of the text ending there rather than
    continuing.
    """
    longer = jax.lax.cumlogsumexp(lengths, axis=1, reverse=True)[:, 1:, None]
    return jnp.concatenate([nn.log_softmax(digits) + longer, lengths[:, :-1, None]], axis=-1)


def _maximum(first: Array, *others: Array) -> Array:
    """Returns the elementwise maximum. layers/pooling.py explains why it avoids `jnp.maximum`."""
    for other in others:
        first = jnp.where(other > first, other, first)
    return first


def _pool(x: FeatureMap, stride: int) -> FeatureMap:
    """Max-pools with the given stride. At stride 1 the window is 2x2, and the size is kept."""
    if stride > 1:
        return max_pool(x, stride)
    x = jnp.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=-jnp.inf)
    x = _maximum(x[:, :-1], x[:, 1:])
    return _maximum(x[:, :, :-1], x[:, :, 1:])


def _local_init(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """Initialises a locally connected layer, without counting its spatial positions as fan-in."""
    return he(key, shape, dtype) * (shape[0] * shape[1]) ** 0.5
