"""Switches a fine-tuning config to its `fallback` if the run lacks suitable initial weights."""

from typing import Any

from ml_collections import ConfigDict

from cond_attention.settings.config import Config, flatten
from cond_attention.settings.loading import read_config
from cond_attention.settings.models import find_registered

# The model's keys that determine the shapes of its weights.
_SHAPE_KEYS = ("widths", "depths", "pools", "first_stride", "attend", "mixers")


def fallback_values(config: Config, initial_config: ConfigDict | None) -> dict[str, Any]:
    """Returns the values to take from the fallback config, by dotted key.

    `initial_config` is the config of the run's initial weights, if it has any. The result is empty
    if those weights fit the model. It never includes a key that the user set, or a model's key that
    is at its field's default.
    """
    if not config.get("fallback") or (
        initial_config and _has_same_shapes(config.model, initial_config.model)
    ):
        return {}
    current = flatten(config)
    keys_at_default = {f"model.{key}" for key in config.model.keys_at_default()}
    return {
        key: value
        for key, value in flatten(read_config(config.fallback)).items()
        if current.get(key, value) != value
        and key not in keys_at_default
        and not config.is_given(key)
    }


def _has_same_shapes(model: ConfigDict, initial_model: ConfigDict) -> bool:
    """Returns whether the model's weights have the same shapes as the initial model's.

    A user's subclass can match too, if it takes its shapes from the config as the built-in models
    do.
    """
    is_built_in_field = find_registered(model.name).is_built_in_field
    return all(
        is_built_in_field(key)
        and key not in model.keys_at_default()
        and model[key] == initial_model.get(key)
        for key in _SHAPE_KEYS
    )
