"""Brings a config that any release stored up to date. No other module knows a config's history."""

from collections.abc import Mapping
from typing import Any

from cond_attention.settings.config import Config
from cond_attention.settings.loading import with_defaults
from cond_attention.settings.models import MODELS, TASK_KEYS

# A key that a stored config lacks takes its default. These keys are the exceptions: their default
# is not what a model did before the key existed, so that behaviour is listed here.
_BEFORE_THE_KEY_EXISTED = {
    "data.split_by": "path",
    "data.direction": "ltr",
    "data.tokens": "english",
}
# The classes that had the field `word_deviation`, with its default.
_WORD_DEVIATION = {"ConditionalCaptioner": 0.0, "TextConditionalCaptioner": 0.01, "Baseline": 0.0}


def migrate(stored: Mapping[str, Any]) -> Config:
    """Returns the config under which the current code computes what the stored model computed."""
    values = dict(stored)
    # Drop the keys that the model does not have, such as `word_deviation`. That key only affected a
    # run's initial weights, so no stored model depends on it.
    if model := MODELS.get(values["model"]["name"]):
        known_keys = model.fields.keys() | TASK_KEYS
        values["model"] = {
            key: value for key, value in values["model"].items() if key in known_keys
        }
    config = with_defaults(values)
    for dotted_key, old_value in _BEFORE_THE_KEY_EXISTED.items():
        section, _, key = dotted_key.partition(".")
        if key in config[section] and key not in values.get(section, {}):
            config[section][key] = old_value
    return config


def removed_keys(config: Config) -> dict[str, Any]:
    """Returns, for each key that no longer exists, the value that gave this config's model.

    The stored runs of a table are named by all their settings, including these keys.
    """
    model = MODELS.get(config.model.name)
    bases = {base.__name__ for base in model.built_in_bases} if model else set()
    classes_with_key = bases & _WORD_DEVIATION.keys()
    if not classes_with_key:
        return {}
    default = _WORD_DEVIATION[classes_with_key.pop()]
    return {"model.word_deviation": 0.3 if config.model.get("normalise") else default}
