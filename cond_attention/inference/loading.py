"""Opens a stored model for use."""

import os

import jax

from cond_attention.inference.predictor import Predictor
from cond_attention.inference.reader import Reader
from cond_attention.runtime import devices
from cond_attention.storage.models import read_model
from cond_attention.storage.trees import nest


def load(model: str | os.PathLike[str]) -> Predictor:
    """Loads a workdir's best checkpoint, or an exported folder. The training data is not needed."""
    spec, weights = read_model(model)
    return Reader(spec, jax.device_put(nest(weights), devices.replicated()))
