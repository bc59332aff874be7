"""Loads a command's MODEL, and applies the command's options to it."""

from argparse import Namespace

from cond_attention.errors import InputError
from cond_attention.inference.model import Model, model_from_weights
from cond_attention.runtime import devices
from cond_attention.runtime.console import note
from cond_attention.settings.checks import check_config
from cond_attention.settings.overrides import override
from cond_attention.storage.models import read_model

# Only these keys may be overridden, since they say how to read labels and do not affect the model.
_DATA_KEYS = ("data.encoding", "data.columns", "data.label_pattern", "data.skip_bad")


def configured(args: Namespace, checked: bool = True) -> Model:
    """Loads `args.model` with the command's options, and prints which devices are in use."""
    model = configured_model(args.model, args, checked)
    note(devices.describe())
    return model


def configured_model(name: str, args: Namespace, checked: bool = True) -> Model:
    """Loads a model, and applies the command's config keys, dtype, beam size, pattern and lexicon.

    If `checked` is false, the weights' shapes are not checked against the config.
    """
    if forbidden := [key for key in args.overrides if key not in _DATA_KEYS]:
        raise InputError(
            f"A trained model takes only {', '.join(_DATA_KEYS)}; drop {forbidden[0]}."
        )
    spec, weights = read_model(name)
    spec = spec.with_dtype(getattr(args, "dtype", None) or spec.config.dtype)
    model = model_from_weights(spec, weights, name, checked)
    if args.overrides:
        override(model.config, args.overrides)
        check_config(model.config, model.task.rules)
    if (beam_size := getattr(args, "beam_size", None)) is not None:
        model.predictor.set_beam_size(beam_size)
    return model.with_constraint(getattr(args, "pattern", None), getattr(args, "lexicon", None))
