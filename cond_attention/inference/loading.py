"""Opens a stored model for use."""

import os

import jax

from cond_attention.errors import InputError
from cond_attention.inference.captioner import Captioner
from cond_attention.inference.predictor import Predictor
from cond_attention.inference.reader import Reader
from cond_attention.runtime import devices
from cond_attention.storage.models import read_model
from cond_attention.storage.trees import named_leaves, nest


def load(model: str | os.PathLike[str]) -> Predictor:
    """Loads a workdir's best checkpoint, or an exported folder. The training data is not needed."""
    spec, weights = read_model(model)
    predictor = Reader(spec) if spec.config.task == "reading" else Captioner(spec)
    wanted = named_leaves(jax.eval_shape(predictor.initial_variables, jax.random.key(0)))
    for name, array in wanted.items():
        if name not in weights or weights[name].shape != array.shape:
            raise InputError(
                f"The weights in {model} do not fit its config and vocabulary, at {name}; "
                "restore the files that were stored together."
            )
    predictor.variables = devices.replicate(nest(weights), local=True)
    return predictor
