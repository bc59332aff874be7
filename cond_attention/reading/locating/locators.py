"""A first pass that was trained on true boxes."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from cond_attention.data.pixels.crops import Box
from cond_attention.engine.predictor import CropAndResize
from cond_attention.layers.shapes import Pixels
from cond_attention.reading.models.box_finder import Boxes, BoxFinder, best_box
from cond_attention.reading.training.augment import evaluation_input
from cond_attention.runtime import devices


class Finder:
    def __init__(self, config: ConfigDict) -> None:
        self.config, self.variables, self._find = config, None, jax.jit(self._boxes)

    def build(self, axis_name: str | None = None) -> Any:
        return BoxFinder(devices.compute_dtype(self.config.dtype), axis_name)

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        blank = jnp.zeros((1, self.config.data.height, self.config.data.width, 3))
        return self.build().init(key, blank, False)

    def run(self, pixels: np.ndarray, pad_to: int = 0) -> list[Float[np.ndarray, "4"]]:
        """Left, top, width and height, as shares of each image."""
        find = functools.partial(self._find, self.variables)
        return devices.run_batch(find, pixels, pad_to or len(pixels))

    def traced_in(self, window: Box | None, look: CropAndResize) -> Float[Array, "4"]:
        pixels = look(window, self.config.data.height, self.config.data.width)
        return self._boxes(self.variables, pixels)[0]

    def _boxes(self, variables: PyTree, pixels: Pixels) -> Boxes:
        views = jax.vmap(lambda image: evaluation_input(image, 0))(pixels)
        return best_box(self.build().apply(variables, views, False))
