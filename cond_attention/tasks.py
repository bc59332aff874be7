"""Opens a stored model for use."""

import os

import jax

from cond_attention.errors import InputError
from cond_attention.inference.captioner import Captioner
from cond_attention.inference.predictor import Predictor
from cond_attention.inference.reader import Reader
from cond_attention.inference.two_pass import TwoPassReader
from cond_attention.runtime import devices
from cond_attention.storage.models import read_model
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import named_leaves, nest


def predictor_for(spec: Spec) -> Predictor:
    if spec.config.task == "captioning":
        return Captioner(spec)
    return TwoPassReader(spec) if spec.config.locator.name else Reader(spec)


def load(model: str | os.PathLike[str]) -> Predictor:
    """Loads a workdir's best checkpoint, an export or a bundled model. No data is needed."""
    spec, weights = read_model(model)
    predictor = predictor_for(spec)
    wanted = named_leaves(jax.eval_shape(predictor.initial_variables, jax.random.key(0)))
    for name, array in wanted.items():
        if name not in weights or weights[name].shape != array.shape:
            raise InputError(
                f"The weights in {model} do not fit its config and vocabulary, at {name}; "
                "restore the files that were stored together."
            )
    predictor.variables = devices.replicate(nest(weights), local=True)
    return predictor
