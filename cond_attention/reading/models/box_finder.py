"""A small CNN that finds the box of the text in a photo, with its loss."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cond_attention.layers.cnn import CNN
from cond_attention.layers.shapes import Images, Scalars

Boxes = Float[Array, "batch 4"]  # Left, top, width and height, as fractions of the image.


class Proposals(NamedTuple):
    """A box and a score for each spatial position of the feature map."""

    centres: Float[np.ndarray, "positions 2"]  # Each position's (x, y), as fractions of the image.
    scores: Float[Array, "batch positions"]
    boxes: Float[Array, "batch positions 4"]


class BoxFinder(nn.Module):
    """Locates the text in a photo, as a small single-object detector.

    Each spatial position of a CNN's last feature map proposes a box and gives it a score.
    `best_box` combines these proposals into one box.
    """

    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    @nn.compact
    def __call__(self, images: Images, train: bool) -> Proposals:
        cnn = CNN(
            widths=(16, 32, 64, 96),
            depths=(1, 2, 2, 2),
            pools=(2, 2, 2, 1),
            hidden=0,
            first_stride=2,
            dropout=0.0,
            norm_momentum=0.9,
            dtype=self.dtype,
            axis_name=self.axis_name,
            name="encoder",
        )
        local = cnn(images, train).local["conv4_2"]
        batch, height, width, _ = local.shape
        head = nn.Dense(5, kernel_init=nn.initializers.zeros, dtype=jnp.float32, name="head")
        scores, offsets, sizes = jnp.split(head(local).reshape(batch, -1, 5), [1, 3], axis=-1)
        rows, columns = np.mgrid[:height, :width].reshape(2, -1) + 0.5
        centres = np.column_stack([columns / width, rows / height])
        sizes = 0.3 * jnp.exp(sizes / 2)
        boxes = jnp.concatenate([centres + offsets / 10 - sizes / 2, sizes], axis=-1)
        return Proposals(centres, scores[..., 0], boxes)


def best_box(proposals: Proposals) -> Boxes:
    """Returns the mean of the proposed boxes, weighted by a softmax of their scores.

    The softmax is sharpened, so that two numbers in a photo do not give a box between them.
    """
    return (nn.softmax(3 * proposals.scores)[..., None] * proposals.boxes).sum(axis=1)


def losses(proposals: Proposals, true_boxes: Boxes) -> Scalars:
    """Returns the loss terms for the scores and for the edges of the proposed boxes.

    The positions near the centre of the true box should score highest, and each of them should
    propose that box.
    """
    corner, size = true_boxes[:, None, :2], true_boxes[:, None, 2:]
    distance = (proposals.centres - corner - size / 2) / (0.04 + size / 6)
    target_weights = nn.softmax(-(distance**2).sum(axis=-1) / 2)
    start_error = proposals.boxes[..., :2] - corner
    end_error = start_error + proposals.boxes[..., 2:] - size
    errors = ((jnp.abs(start_error) + jnp.abs(end_error)) / (size + 0.02)).sum(axis=-1)
    return {
        "place": optax.softmax_cross_entropy(proposals.scores, target_weights).mean(),
        "edges": 2 * (target_weights * errors).sum(axis=-1).mean(),
    }
