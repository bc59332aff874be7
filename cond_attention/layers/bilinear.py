"""Samples an image between its pixels, by the algorithm that suits the backend."""

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float

Image = Float[Array, "height width channels"]
Coordinates = Float[Array, "*points"]  # In pixels, from the centre of the first one.
Samples = Float[Array, "*points channels"]


def sample_bilinear(image: Image, rows: Coordinates, columns: Coordinates) -> Samples:
    """Interpolates the image at each point. A point outside it gets the nearest edge's value."""
    return jax.lax.platform_dependent(image, rows, columns, tpu=_by_matmul, default=_by_gathers)


def _by_gathers(image: Image, rows: Coordinates, columns: Coordinates) -> Samples:
    """Looks up the four pixels around each point."""
    sample = jax.vmap(
        lambda channel: map_coordinates(channel, [rows, columns], 1, "nearest"), 2, -1
    )
    return sample(image)


def _by_matmul(image: Image, rows: Coordinates, columns: Coordinates) -> Samples:
    """Weighs every column and every row for each point, since a TPU is slow at look-ups.

    Only the two nearest of each have a weight above 0.
    """

    def weights(coordinates: Coordinates, size: int) -> Float[Array, "*points size"]:
        distances = abs(coordinates.clip(0, size - 1)[..., None] - jnp.arange(size))
        return jax.nn.relu(1 - distances)

    height, width, _ = image.shape
    # At its default precision, a TPU would round the weights to bfloat16.
    by_row = jnp.einsum("...w,hwc->...ch", weights(columns, width), image, precision="highest")
    return (by_row * weights(rows, height)[..., None, :]).sum(axis=-1)
