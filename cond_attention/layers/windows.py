"""Crops stored images to the size that a model sees, which is `data.trim` less on each side."""

import jax
from jaxtyping import Array, UInt8


def centre_crop(pixels: UInt8[Array, "... 3"], trim: int) -> UInt8[Array, "... 3"]:
    *_, height, width, _ = pixels.shape
    return pixels[..., trim : height - trim, trim : width - trim, :]


def random_crop(pixels: UInt8[Array, "H W 3"], key: Array, trim: int) -> UInt8[Array, "h w 3"]:
    """Returns a crop at a random offset, of the same size as `centre_crop` gives."""
    top, left = jax.random.randint(key, (2,), 0, 2 * trim + 1)
    return jax.lax.dynamic_slice(pixels, (top, left, 0), centre_crop(pixels, trim).shape)
