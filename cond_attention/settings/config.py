"""The ConfigDict classes that `get_config` returns. They record which keys the user has set."""

import copy
import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from flax import traverse_util
from ml_collections import ConfigDict

from cond_attention.settings.models import MODELS, TASK_KEYS


class Config(ConfigDict):
    """A ConfigDict that distinguishes the user's choices from the values of a built-in config.

    A key is "given" if it was assigned after one of the files in `configs/` had built the config.
    `recipe` names that file and its preset, as in "svhn_att2:small".
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.__dict__.update(_given=set(), recipe="")
        super().__init__(*args, **kwargs)
        if args and isinstance(args[0], Config):
            original = args[0]
            # Copying assigned every key, but only the original's given keys count as given.
            self._given.intersection_update(original._given)
            self.__dict__.update(recipe=original.recipe)

    def __setitem__(self, key: str, value: Any) -> None:
        section_type = ModelConfig if key == "model" else Config
        if isinstance(value, dict | ConfigDict) and type(value) is not section_type:
            value = section_type(value)
        super().__setitem__(key, _immutable(value))
        self._given.add(key)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConfigDict) and self.to_dict() == other.to_dict()

    def is_given(self, key: str) -> bool:
        """Returns whether the user has set a dotted key, such as "train.steps"."""
        section, _, rest = key.partition(".")
        return self[section].is_given(rest) if rest else key in self._given

    def update_as_preset(self, values: Mapping[str, Any]) -> None:
        """Sets dotted keys without marking them as given."""
        self.update_from_flattened_dict(values)
        for section, _, key in (name.rpartition(".") for name in values):
            (self[section] if section else self)._given.discard(key)

    def mark_as_preset(self, recipe: str = "") -> None:
        """Records that all the current values come from the built-in config `recipe`."""
        self._given.clear()
        self.__dict__.update(recipe=recipe)
        for section in self.values():
            if isinstance(section, Config):
                section.mark_as_preset()


class ModelConfig(Config):
    """The section `config.model`, whose keys are the fields of the model that it names.

    A field takes the first of these that exists: the value that the user gave; the built-in
    config's value, if a built-in model declares the field; and the field's own default.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # `assigned` keeps every value that was assigned, even after `name` changes, so that a
        # preset's values also apply to the next model.
        self.__dict__.update(assigned={})
        super().__init__(*args, **kwargs)

    def __setitem__(self, key: str, value: Any) -> None:
        model = MODELS.get(self._fields.get("name"))
        if model and not model.is_built_in_field(key) and key in self.keys_at_default():
            # The default of a user's field does not fix its type, so ConfigDict must not check it.
            self._fields[key] = _immutable(value)
            self._given.add(key)
        else:
            super().__setitem__(key, value)
        self.assigned[key] = self._fields[key]
        self.refresh()

    def __delitem__(self, key: str) -> None:
        if key in self or key not in self.assigned:
            super().__delitem__(key)
        self._given.discard(key)
        self.assigned.pop(key, None)
        self.refresh()

    def refresh(self) -> None:
        """Makes the keys match the fields of the named model, if that model is registered."""
        if not (model := MODELS.get(self._fields.get("name"))):
            return
        values = {key: self._fields[key] for key in TASK_KEYS & self._fields.keys()}
        for key, field in model.fields.items():
            default: Any = field.default
            if self._overrides_default(key):
                values[key] = self.assigned[key]
            elif default is field.default_factory is dataclasses.MISSING:
                values[key] = self.assigned.get(key, self._fields.get(key))
            elif field.type is float and isinstance(default, int):
                values[key] = float(default)
            elif _is_plain(default):  # A field that holds a function, for example, gets no key.
                values[key] = default
        self.__dict__["_fields"] = values

    def mark_as_preset(self, recipe: str = "") -> None:
        super().mark_as_preset(recipe)
        self.refresh()

    def unknown_keys(self) -> list[str]:
        """Returns the keys that the user gave and the model does not have."""
        return sorted(self._given - self._fields.keys())

    def keys_at_default(self) -> list[str]:
        """Returns the keys that have the default of the model's own field."""
        return [key for key in self if key not in TASK_KEYS and not self._overrides_default(key)]

    def _overrides_default(self, key: str) -> bool:
        """Returns whether the user or a built-in config has a value that applies to this key."""
        model = MODELS.get(self._fields.get("name"))
        takes_preset = model is not None and model.is_built_in_field(key)
        return key in self._given or (takes_preset and key in self.assigned)


def _immutable(value: Any) -> Any:
    """Turns paths into strings and lists into tuples, as they are after storing and reading."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return tuple(map(_immutable, value)) if isinstance(value, list) else value


def _is_plain(value: Any) -> bool:
    """Returns whether a value is None, a bool, a number, a string, or a tuple of such values."""
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return type(value) in (bool, int, float, str, type(None))


def flatten(config: ConfigDict) -> dict[str, Any]:
    """Returns the values by dotted key, such as "train.steps"."""
    return traverse_util.flatten_dict(config.to_dict(), sep=".")


def with_changes(config: ConfigDict, changes: Mapping[str, Any]) -> Config:
    """Returns a copy that has other values at these dotted keys."""
    config = copy.deepcopy(config)
    config.update_from_flattened_dict(changes)
    return config
