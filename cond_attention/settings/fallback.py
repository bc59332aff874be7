"""A recipe for tuning one model's weights gives way to another if the run cannot have them."""

from typing import Any

from ml_collections import ConfigDict

from cond_attention.settings.config import Config, flatten
from cond_attention.settings.loading import read_config
from cond_attention.settings.models import find_registered

_SHAPES = ("widths", "depths", "pools", "first_stride", "attend", "mixers")


def fallback_values(config: Config, earlier: ConfigDict | None) -> dict[str, Any]:
    """For the keys that the user left to the config. `earlier` is of the run's first weights."""
    if not config.get("fallback") or (earlier and _fits(config.model, earlier.model)):
        return {}
    own, defaulted = flatten(config), {f"model.{key}" for key in config.model.keys_at_default()}
    return {
        key: value
        for key, value in flatten(read_config(config.fallback)).items()
        if own.get(key, value) != value and key not in defaulted and not config.is_given(key)
    }


def _fits(model: ConfigDict, theirs: ConfigDict) -> bool:
    """A user's subclass fits too, if it takes its shapes from the config as our own models do."""
    ours = find_registered(model.name).is_built_in_field
    return all(
        ours(key) and key not in model.keys_at_default() and model[key] == theirs.get(key)
        for key in _SHAPES
    )
