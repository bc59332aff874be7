"""The models that `model.name` can choose. A model's fields are its keys under `model`."""

import dataclasses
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
    filled_if_unset: Collection[str] = ()  # Keys that the task fills in if they have no value.

    def register(self, modules: Mapping[str, type]) -> None:
        MODELS.update({name: Registered(module, self) for name, module in modules.items()})


class Registered(NamedTuple):
    module: Any
    family: Family

    @property
    def built_in(self) -> bool:
        return self.module.__module__.startswith("cond_attention.")

    @property
    def built_in_bases(self) -> list[type]:
        """The built-in classes among the module and its base classes."""
        bases = self.module.__mro__
        return [base for base in bases if base.__module__.startswith("cond_attention.")]

    def is_built_in_field(self, key: str) -> bool:
        """Returns whether a built-in model declares a field, which a subclass may inherit."""
        field = self.module.__dataclass_fields__.get(key)
        return field is not None and any(
            getattr(base, "__dataclass_fields__", {}).get(key, ()) is field
            for base in self.built_in_bases
        )

    @property
    def fields(self) -> dict[str, dataclasses.Field]:
        taken = {"name", "parent", *self.family.offered}
        taken.update(key for key in self.family.filled_if_unset if self.is_built_in_field(key))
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
    for key in config.model.unknown_keys():
        nearest = suggest(key, [*model.fields, "name"])
        raise InputError(f"{name} has no setting model.{key}; {nearest}")
    for key, field in model.fields.items():
        if model.is_built_in_field(key):
            [rule] = getattr(field.type, "__metadata__", [None])
            check_value(f"model.{key}", values[key], field.default, rule)
        elif field.default is dataclasses.MISSING and values.get(key, 0) is None:
            if key in model.family.filled_if_unset:
                continue
            raise InputError(f"{name} has no default for model.{key}; give it a value.")


def build_model(config: ConfigDict, **offered: Any) -> Any:
    return construct(find_registered(config.model.name).module, config.model.to_dict() | offered)


def construct(module: Any, values: Mapping[str, Any]) -> Any:
    """With those of the values that it has fields for."""
    fields = {field.name for field in dataclasses.fields(module)} - {"name", "parent"}
    return module(**{field: values[field] for field in fields & values.keys()})
