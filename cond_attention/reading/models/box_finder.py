"""Finds the text's box: each place of a small CNN proposes one, with a score."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cond_attention.layers.cnn import CNN
from cond_attention.layers.shapes import Images, Scalars

Boxes = Float[Array, "batch 4"]  # Left, top, width and height, as shares of the image.


class Places(NamedTuple):
    centres: Float[np.ndarray, "places 2"]
    scores: Float[Array, "batch places"]
    boxes: Float[Array, "batch places 4"]


class BoxFinder(nn.Module):
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    @nn.compact
    def __call__(self, images: Images, train: bool) -> Places:
        layout = (16, 32, 64, 96), (1, 2, 2, 2), (2, 2, 2, 1)
        cnn = CNN(*layout, 0, 2, 0.0, 0.9, self.dtype, self.axis_name, name="encoder")
        local = cnn(images, train).local["conv4_2"]
        batch, height, width, _ = local.shape
        head = nn.Dense(5, kernel_init=nn.initializers.zeros, dtype=jnp.float32, name="head")
        scores, offsets, sizes = jnp.split(head(local).reshape(batch, -1, 5), [1, 3], axis=-1)
        rows, columns = np.mgrid[:height, :width].reshape(2, -1) + 0.5
        centres, sizes = np.column_stack([columns / width, rows / height]), 0.3 * jnp.exp(sizes / 2)
        boxes = jnp.concatenate([centres + offsets / 10 - sizes / 2, sizes], axis=-1)
        return Places(centres, scores[..., 0], boxes)


def best_box(places: Places) -> Boxes:
    """The softmax is sharpened, so that two numbers in a photo do not give a box between them."""
    return (nn.softmax(3 * places.scores)[..., None] * places.boxes).sum(axis=1)


def losses(places: Places, true: Boxes) -> Scalars:
    """The places near the true box's middle should score highest, and should each propose it."""
    corner, size = true[:, None, :2], true[:, None, 2:]
    distance = (places.centres - corner - size / 2) / (0.04 + size / 6)
    near = nn.softmax(-(distance**2).sum(axis=-1) / 2)
    start = places.boxes[..., :2] - corner
    end = start + places.boxes[..., 2:] - size
    errors = ((jnp.abs(start) + jnp.abs(end)) / (size + 0.02)).sum(axis=-1)
    return {
        "place": optax.softmax_cross_entropy(places.scores, near).mean(),
        "edges": 2 * (near * errors).sum(axis=-1).mean(),
    }
