"""A first pass that was trained on true boxes."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree, UInt8
from ml_collections import ConfigDict

from cond_attention.data.augment import centre_view
from cond_attention.models.box_finder import BoxFinder, best_box
from cond_attention.runtime import devices


def finder_module(config: ConfigDict, axis_name: str | None = None) -> Any:
    return BoxFinder(devices.compute_dtype(config.dtype), axis_name)


class Finder:
    def __init__(self, config: ConfigDict) -> None:
        self.config, self._module = config, finder_module(config)
        self.find = jax.jit(self._find)

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        blank = jnp.zeros((1, self.config.data.height, self.config.data.width, 3))
        return self._module.init(key, blank, False)

    def _find(
        self, variables: PyTree, pixels: UInt8[Array, "batch height width 3"]
    ) -> Float[Array, "batch 4"]:
        """Left, top, width and height, as shares of the image."""
        views = jax.vmap(lambda image: centre_view(image, 0))(pixels)
        return best_box(self._module.apply(variables, views, False))
