"""The network of the supervised locator, with its weights and its loss."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from cond_attention.data.pixels.crops import Box
from cond_attention.engine.predictor import CropAndResize
from cond_attention.engine.step import Keys, Loss, add_loss_terms
from cond_attention.layers.shapes import Pixels
from cond_attention.reading.models import box_finder
from cond_attention.reading.models.box_finder import Boxes, BoxFinder, best_box
from cond_attention.reading.preprocessing import evaluation_inputs
from cond_attention.reading.training.augment import random_framing
from cond_attention.runtime import devices
from cond_attention.runtime.devices import AXIS
from cond_attention.runtime.precision import precision_for


class Finder:
    """Predicts the box of the text in an image, in fractions of the image's width and height."""

    def __init__(self, config: ConfigDict) -> None:
        self.config = config
        self.variables: PyTree = None
        self._precision = precision_for(config.dtype)
        self._compiled = jax.jit(self._precision.applied(self._boxes))

    def build(self, axis_name: str | None = None) -> Any:
        return BoxFinder(self._precision.dtype, axis_name)

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        blank = jnp.zeros((1, self.config.data.height, self.config.data.width, 3))
        return self.build().init(key, blank, False)

    def run(self, inputs: np.ndarray, pad_to: int = 0) -> list[Float[np.ndarray, "4"]]:
        """Returns the left, top, width and height of the box in each image."""
        find = functools.partial(self._compiled, self.variables)
        return devices.run_batch(find, inputs, pad_to or len(inputs))

    def decode_window_for_export(
        self, window: Box | None, crop: CropAndResize
    ) -> Float[Array, "4"]:
        """Returns the box in one window of a photo, using only JAX so that it can be exported."""
        pixels = crop(window, self.config.data.height, self.config.data.width)
        return self._boxes(self.variables, pixels)[0]

    def _boxes(self, variables: PyTree, pixels: Pixels) -> Boxes:
        return best_box(self.build().apply(variables, evaluation_inputs(pixels, 0), False))


def finder_loss(model: Finder, variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
    """Frames each photo at random, and returns the loss, the batch statistics and the metrics."""
    frame = functools.partial(random_framing, colours=model.config.augment.colours)
    images, boxes = jax.vmap(frame)(batch["inputs"], batch["boxes"], keys.examples)
    proposals, updates = model.build(AXIS).apply(variables, images, True, mutable=["batch_stats"])
    loss, metrics = add_loss_terms(0.0, box_finder.losses(proposals, boxes))
    return loss, (updates, metrics)
