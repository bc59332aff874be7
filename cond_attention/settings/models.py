"""The models that `model.name` can choose. A model's fields are its keys under `model`."""

import dataclasses
import warnings
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from cond_attention.errors import IMPORT, InputError, suggest
from cond_attention.settings.rules import check_value

TASK_KEYS = {"name", "temperature", "spelling"}  # Under `model`, but for every model of a task.


class Family(NamedTuple):
    """What the models of one task share."""

    task: str
    offered: Collection[str]  # Fields that the task fills in, which are no keys.
    former_keys: Collection[str]  # A release accepted these for models that do not have them.

    def register(self, modules: Mapping[str, type]) -> None:
        MODELS.update({name: Registered(module, self) for name, module in modules.items()})


class Registered(NamedTuple):
    module: Any
    family: Family

    @property
    def built_in(self) -> bool:
        return self.module.__module__.startswith("cond_attention.")

    def is_our_field(self, key: str) -> bool:
        """Whether one of our models declares it. A user's subclass may inherit such fields."""
        ours = (
            base for base in self.module.__mro__ if base.__module__.startswith("cond_attention.")
        )
        field = self.module.__dataclass_fields__.get(key)
        return any(getattr(base, "__dataclass_fields__", {}).get(key, ()) is field for base in ours)

    @property
    def fields(self) -> dict[str, dataclasses.Field]:
        taken = {"name", "parent", *self.family.offered}
        return {f.name: f for f in dataclasses.fields(self.module) if f.name not in taken}


MODELS: dict[str, Registered] = {}


def find_registered(name: str) -> Registered:
    if name not in MODELS:
        raise InputError(
            f"model.name: there is no model {name!r}; {suggest(name, MODELS)} {IMPORT}"
        )
    return MODELS[name]


def check_model(config: ConfigDict) -> None:
    name, values = config.model.name, config.model.to_dict()
    model = find_registered(name)
    if model.family.task != config.task:
        raise InputError(f"model.name: {name} is no model for {config.task}; choose another.")
    for key in config.model.unused():
        if key not in model.family.former_keys:
            nearest = suggest(key, [*model.fields, "name"])
            raise InputError(f"{name} has no setting model.{key}; {nearest}")
        warnings.warn(f"model.{key} has no effect: {name} has no such setting.", stacklevel=1)
    for key, field in model.fields.items():
        if model.is_our_field(key):
            [rule] = getattr(field.type, "__metadata__", [None])
            check_value(f"model.{key}", values[key], field.default, rule)
        elif field.default is dataclasses.MISSING and values.get(key, 0) is None:
            raise InputError(f"{name} has no default for model.{key}; give it a value.")


def build_model(config: ConfigDict, **offered: Any) -> Any:
    return construct(find_registered(config.model.name).module, config.model.to_dict() | offered)


def construct(module: Any, values: Mapping[str, Any]) -> Any:
    """With those of the values that it has fields for."""
    fields = {field.name for field in dataclasses.fields(module)} - {"name", "parent"}
    return module(**{field: values[field] for field in fields & values.keys()})
