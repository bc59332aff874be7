"""The region finder with its weights: how it is run on an image, and its training loss."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree, UInt8
from ml_collections import ConfigDict
from PIL import Image

from cond_attention.data.pixels.crops import Size
from cond_attention.engine.step import Keys, Loss, add_loss_terms
from cond_attention.layers.shapes import Pixels
from cond_attention.reading.models import region_finder
from cond_attention.reading.models.region_finder import SIZE_STEP, RegionFinder
from cond_attention.reading.regions.maps import Maps
from cond_attention.reading.regions.searching import Found, find_regions
from cond_attention.runtime import devices
from cond_attention.runtime.devices import AXIS
from cond_attention.runtime.precision import precision_for


class Finder:
    """Finds the regions of text in an image."""

    def __init__(self, config: ConfigDict) -> None:
        self.config = config
        self.variables: PyTree = None
        self._precision = precision_for(config.dtype)
        self._compiled = jax.jit(self._precision.applied(self._maps))

    def build(self, axis_name: str | None = None) -> Any:
        return RegionFinder(
            self._precision.dtype, axis_name, bool(self.config.model.get("fixed_norm"))
        )

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        return self.build().init(key, jnp.zeros((1, SIZE_STEP, SIZE_STEP, 3)), False)

    def find(self, image: Image.Image) -> Found:
        def network(tile: np.ndarray) -> Maps:
            [maps] = devices.run_batch(
                functools.partial(self._compiled, self.variables), tile[None], 1
            )
            return maps

        return find_regions(image, network)

    def _maps(self, variables: PyTree, pixels: Pixels) -> Float[Array, "batch rows columns 4"]:
        maps = self.build().apply(variables, _centred(pixels), False)
        return jnp.concatenate([jax.nn.sigmoid(maps[..., :1]), maps[..., 1:]], axis=-1)


def tile_size(locator: ConfigDict) -> Size:
    """Returns the size of a training tile, which is square so that it can be turned."""
    side = SIZE_STEP * math.ceil(max(locator.height, locator.width) / SIZE_STEP)
    return side, side


def _centred(pixels: Array) -> Array:
    """Scales pixels to about -2 to 2. It ignores their statistics, so that all tiles are alike."""
    return (pixels.astype(jnp.float32) - 128) / 64


def finder_loss(model: Finder, variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
    """Augments a batch of square tiles, and returns the loss, the batch statistics and metrics."""
    images, targets = jax.vmap(_augmented)(batch["inputs"], batch["maps"], keys.examples)
    maps, updates = model.build(AXIS).apply(variables, images, True, mutable=["batch_stats"])
    loss, metrics = add_loss_terms(0.0, region_finder.losses(maps, targets.astype(jnp.float32)))
    return loss, (updates, metrics)


def _augmented(
    pixels: UInt8[Array, "side side 3"], maps: Float[Array, "cells cells 5"], key: PRNGKeyArray
) -> tuple[Array, Array]:
    """Turns a tile and its maps by right angles, and changes its colours and contrast."""
    choices_key, order_key, levels_key = jax.random.split(key, 3)
    quarter_turn, half_turn, inverts = jax.random.bernoulli(
        choices_key, jnp.array([0.15, 0.2, 0.12])
    )
    # A quarter turn negates the cosine and the sine of twice the direction.
    turned_maps = jnp.rot90(maps) * jnp.array([1, 1, -1, -1, 1], maps.dtype)
    tile = (
        jnp.where(quarter_turn, jnp.rot90(pixels), pixels),
        jnp.where(quarter_turn, turned_maps, maps),
    )
    pixels, maps = (jnp.where(half_turn, x[::-1, ::-1], x) for x in tile)
    image = _centred(pixels)[..., jax.random.permutation(order_key, 3)] * jnp.where(inverts, -1, 1)
    fading, brightness = jax.random.uniform(levels_key, (2,))
    fading = 0.65 * fading**3
    return (1 - fading) * image + fading * (4 * brightness - 2), maps
