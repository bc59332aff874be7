"""Finds a model by `config.model.name` and builds it."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import flax.linen as nn
from ml_collections import ConfigDict

from cond_attention.errors import InputError, suggest
from cond_attention.models.conditional_captioner import ConditionalCaptioner
from cond_attention.models.conditional_reader import ConditionalReader
from cond_attention.models.decoder import Decoder
from cond_attention.models.guided_captioner import GuidedCaptioner
from cond_attention.settings.loading import base_config

ModuleType = TypeVar("ModuleType", bound=type[nn.Module])

_BUILT_IN: dict[str, type[nn.Module]] = {
    "conditional_reader": ConditionalReader,
    "conditional_captioner": ConditionalCaptioner,
    "guided_captioner": GuidedCaptioner,
}
_MODELS = dict(_BUILT_IN)


def register_model(name: str) -> Callable[[ModuleType], ModuleType]:
    """Class decorator that lets `config.model.name = name` choose a Flax module.

    docs/api.md says what the module takes and returns.
    """
    if name in _BUILT_IN:
        raise InputError(f"{name!r} is a built-in model; register yours under another name.")

    def register(module: ModuleType) -> ModuleType:
        _MODELS[name] = module
        return module

    return register


def model_class(config: ConfigDict) -> type[nn.Module]:
    """The module that a config names, once the keys under `model` are known to suit it."""
    name = config.model.name
    if name not in _MODELS:
        raise InputError(
            f"model.name: there is no model {name!r}; {suggest(name, _MODELS)} "
            "A model of your own needs cond_attention.register_model in this process."
        )
    if issubclass(_MODELS[name], Decoder) != (config.task == "captioning"):
        raise InputError(
            f"model.name: {name} is no model for {config.task}; choose another config."
        )
    fields = _fields(_MODELS[name])
    for key in config.model:
        if key not in fields and key not in base_config(config.task).model:
            raise InputError(f"{name} has no setting model.{key}; {suggest(key, fields)}")
    return _MODELS[name]


def build_model(config: ConfigDict, **offered: Any) -> nn.Module:
    """Fills the module's fields from `config.model` and from what the task offers."""
    module = model_class(config)
    values = config.model.to_dict() | offered
    return module(**{field: values[field] for field in _fields(module) if field in values})


def _fields(module: type[nn.Module]) -> list[str]:
    return [f.name for f in dataclasses.fields(module) if f.name not in ("name", "parent")]
