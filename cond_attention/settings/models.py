"""The registry of models that `model.name` can choose from.

A model's dataclass fields are its config keys under `model`.
"""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from cond_attention.errors import IMPORT_ADVICE, InputError, suggest
from cond_attention.settings.rules import check_value

# The keys under `model` that belong to the task, and so exist whichever model is chosen.
TASK_KEYS = {"name", "temperature", "spelling", "calibration"}


class Family(NamedTuple):
    """The conventions that all the models of one task share."""

    task: str
    task_fields: Collection[str]  # Fields that the task fills in, which are not config keys.
    filled_if_unset: Collection[str] = ()  # Keys that the task fills in if they have no value.

    def register(self, modules: Mapping[str, type]) -> None:
        MODELS.update({name: Registered(module, self) for name, module in modules.items()})


class Registered(NamedTuple):
    """A registered model: its Flax module class and its family."""

    module: Any
    family: Family

    @property
    def built_in(self) -> bool:
        return self.module.__module__.startswith("cond_attention.")

    @property
    def built_in_bases(self) -> list[type]:
        """Returns the built-in classes among the module and its base classes."""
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
        """Returns the module's fields that are config keys, by name."""
        excluded = {"name", "parent", *self.family.task_fields}
        excluded.update(key for key in self.family.filled_if_unset if self.is_built_in_field(key))
        return {
            field.name: field
            for field in dataclasses.fields(self.module)
            if field.name not in excluded
        }


MODELS: dict[str, Registered] = {}


def find_registered(name: str) -> Registered:
    if name not in MODELS:
        raise InputError(
            f"model.name: there is no model {name!r}; {suggest(name, MODELS)} {IMPORT_ADVICE}"
        )
    return MODELS[name]


def check_model(config: ConfigDict) -> None:
    """Raises `InputError` unless the model is for the config's task and its keys are valid.

    A built-in field is checked against the `Rule` in its `Annotated` type, if it has one. A user's
    field only needs to have a value.
    """
    name = config.model.name
    values = config.model.to_dict()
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


def build_model(config: ConfigDict, **task_fields: Any) -> Any:
    """Returns the config's Flax module. `task_fields` has the values that the task fills in."""
    return construct(
        find_registered(config.model.name).module, config.model.to_dict() | task_fields
    )


def construct(module: Any, values: Mapping[str, Any]) -> Any:
    """Instantiates a Flax module class with those of the values that it has fields for."""
    fields = {field.name for field in dataclasses.fields(module)} - {"name", "parent"}
    return module(**{field: values[field] for field in fields & values.keys()})
