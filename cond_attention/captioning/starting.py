"""Loads a new captioner's starting weights, and chooses preprocessing that suits its encoder."""

from typing import Any

import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from cond_attention.captioning.attributes import has_attributes
from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.exporter import CaptionerExporter
from cond_attention.captioning.models.attribute import AttributeCaptioner
from cond_attention.encoders.registry import find_encoder, is_built_in, weights_source
from cond_attention.encoders.weights import load_weights, preprocessing
from cond_attention.engine.warm_start import warm_start
from cond_attention.runtime.console import note, say
from cond_attention.settings.config import Config, flatten
from cond_attention.settings.loading import base_config
from cond_attention.settings.models import find_registered
from cond_attention.storage.models import find_model, model_spec, read_model
from cond_attention.storage.spec import Spec, read_spec
from cond_attention.storage.trees import get_part, join_parts, with_updates

_STATISTICS = ("encoder.mean", "encoder.std")


def keep_attributes(config: Config) -> None:
    """Gives a run the model of its `init_from` if that has attributes, unless the user named one.

    Another model could take most of the weights, but would not know how to write the attributes.
    """
    if not config.init_from or config.is_given("model.name") or has_attributes(config):
        return
    _, stored_spec = model_spec(config.init_from)
    stored = stored_spec.config
    is_parent = issubclass(AttributeCaptioner, find_registered(config.model.name).module)
    if is_parent and has_attributes(stored) and config.encoder.name == stored.encoder.name:
        say(f"This run keeps the attribute attention of {config.init_from}.")
        config.update_as_preset({"model.name": stored.model.name})
        keys = "encoder.output", "data.attributes", "model.top", "model.copy_bonus"
        config.update_as_preset({key: stored[key] for key in keys if not config.is_given(key)})


def choose_preprocessing(config: Config) -> None:
    """Sets a new run's image size, mean and standard deviation to suit its encoder's weights.

    Keys that the user or the config has set are kept. A mean or a standard deviation that differs
    from the one that the weights were trained with causes a warning.
    """
    base = flatten(base_config(config.task))
    for key, value in _preprocessing_of_weights(config).items():
        if config[key] == base[key] and not config.is_given(key):
            config.update_from_flattened_dict({key: value})
        elif key in _STATISTICS and not np.allclose(config[key], value):
            note(f"{key} is {config[key]}, but the encoder's weights were trained with {value}.")


def _preprocessing_of_weights(config: Config) -> dict[str, Any]:
    """Returns the preprocessing that the encoder's starting weights expect, by config key."""
    if config.init_from:
        stored_spec = read_spec(find_model(config.init_from))
        if _same_encoder(config, stored_spec):
            return {key: stored_spec.config[key] for key in _STATISTICS}
    source = weights_source(config.encoder)
    has_default_weights = is_built_in(config.encoder) and not config.encoder.weights
    published = {} if has_default_weights or source == "random" else preprocessing(source)
    return {**find_encoder(config.encoder.name).statistics, **published}


def _same_encoder(config: Config, stored_spec: Spec) -> bool:
    """Returns whether a stored model's encoder has the same layers as the config's encoder."""
    encoder = config.encoder
    stored = stored_spec.config.get("encoder")
    if stored is None or encoder.name != stored.name:
        return False
    same_layers = (encoder.output == "map") == (stored.output == "map")
    return same_layers or not find_encoder(encoder.name).has_vector_head


def starting_weights(random: PyTree, spec: Spec) -> PyTree:
    """Returns the random variables, with those replaced for which there are trained weights.

    The weights come from the model `init_from`, whose words are matched by their text. The encoder
    gets its own pretrained weights if there is no such model, or if that has a different encoder.
    """
    if not spec.config.init_from:
        return _with_pretrained_encoder(random, spec.config.encoder)
    stored_spec, weights = read_model(spec.config.init_from)
    if not _same_encoder(spec.config, stored_spec):
        # Matching by name and shape is not enough, because a deeper ResNet has every layer of a
        # shallower one.
        weights = {name: array for name, array in weights.items() if "/encoder/" not in name}
        random = _with_pretrained_encoder(random, spec.config.encoder)
    else:
        weights = CaptionerExporter().with_encoder_weights(stored_spec, weights)
    return warm_start(Captioner, spec, random, stored_spec, weights)


def _with_pretrained_encoder(variables: PyTree, settings: ConfigDict) -> PyTree:
    """Returns the variables with the encoder's weights loaded, unless their source is "random"."""
    source = weights_source(settings)
    say(f"Encoder: {settings.name}, weights: {source}")
    if source == "random":
        return variables
    loaded = load_weights(source, get_part(variables, "encoder"), find_encoder(settings.name).names)
    return with_updates(variables, join_parts(encoder=loaded))
