"""Where a captioner's first weights come from, and the input that its encoder's were trained on."""

from typing import Any

import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.exporter import CaptionerExporter
from cond_attention.encoders.registry import find_encoder, is_built_in, weights_source
from cond_attention.encoders.weights import load_weights, preprocessing
from cond_attention.engine.warm_start import warm_start
from cond_attention.runtime.console import note, say
from cond_attention.settings.config import Config, flatten
from cond_attention.settings.loading import base_config
from cond_attention.storage.models import find_model, read_model
from cond_attention.storage.spec import Spec, read_spec
from cond_attention.storage.trees import get_part, join_parts, with_updates

_STATISTICS = ("encoder.mean", "encoder.std")


def choose_preprocessing(config: Config) -> None:
    """Takes the input size and statistics of a new run from its encoder's weights.

    Keys that the user or the config has set are kept, with a warning if they do not fit.
    """
    base = flatten(base_config(config.task))
    for key, value in _preprocessing_of_weights(config).items():
        if config[key] == base[key] and not config.is_given(key):
            config.update_from_flattened_dict({key: value})
        elif key in _STATISTICS and not np.allclose(config[key], value):
            note(f"{key} is {config[key]}, but the encoder's weights were trained with {value}.")


def _preprocessing_of_weights(config: Config) -> dict[str, Any]:
    if config.init_from and _same_encoder(
        config, theirs := read_spec(find_model(config.init_from))
    ):
        return {key: theirs.config[key] for key in _STATISTICS}
    source = weights_source(config.encoder)
    usual = is_built_in(config.encoder) and not config.encoder.weights
    stated = {} if usual or source == "random" else preprocessing(source)
    return {**find_encoder(config.encoder.name).statistics, **stated}


def _same_encoder(config: Config, theirs: Spec) -> bool:
    ours, other = config.encoder, theirs.config.get("encoder")
    same = other is not None and ours.name == other.name
    return same and (ours.output == other.output or not find_encoder(ours.name).has_vector_head)


def starting_weights(random: PyTree, spec: Spec) -> PyTree:
    """Those of `init_from`, with words matched by their text; and else the encoder's own."""
    if not spec.config.init_from:
        return _with_encoder(random, spec.config.encoder)
    theirs, stored = read_model(spec.config.init_from)
    if not _same_encoder(spec.config, theirs):
        # A deeper ResNet has every layer of a shallower one, so names and shapes cannot tell.
        stored = {name: array for name, array in stored.items() if "/encoder/" not in name}
        random = _with_encoder(random, spec.config.encoder)
    else:
        stored = CaptionerExporter().with_encoder_weights(theirs, stored)
    return warm_start(Captioner, spec, random, theirs, stored)


def _with_encoder(variables: PyTree, settings: ConfigDict) -> PyTree:
    say(f"Encoder: {settings.name}, weights: {(source := weights_source(settings))}")
    if source == "random":
        return variables
    loaded = load_weights(source, get_part(variables, "encoder"), find_encoder(settings.name).names)
    return with_updates(variables, join_parts(encoder=loaded))
