"""Turns stored pixels into a reader's input, on the device."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cond_attention.layers.shapes import Images, Pixels
from cond_attention.layers.windows import centre_crop


def evaluation_inputs(pixels: Pixels, trim: int) -> Images:
    """Returns the standardised centre of each image, which a reader sees outside of training."""
    return jax.vmap(standardise)(centre_crop(pixels, trim))


def standardise(image: Array) -> Float[Array, "height width 3"]:
    """Gives an image mean 0 and variance 1, without amplifying one that is almost flat."""
    image = image.astype(jnp.float32)
    return (image - image.mean()) / jnp.maximum(image.std(), 1.0)
