"""The ConfigDicts that `get_config` returns, which tell a user's choice from a default."""

import copy
import dataclasses
import os
from collections.abc import Collection, Mapping
from typing import Any

from flax import traverse_util
from ml_collections import ConfigDict

from cond_attention.settings.models import MODELS, TASK_KEYS, Registered


class Config(ConfigDict):
    """Remembers which keys were assigned after one of our config files had made it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.__dict__.update(_given=set())
        super().__init__(*args, **kwargs)
        if args and isinstance(args[0], Config):  # A copy has made no choices of its own.
            self._given.intersection_update(args[0]._given)

    def __setitem__(self, key: str, value: Any) -> None:
        kind = ModelConfig if key == "model" else Config
        if isinstance(value, dict | ConfigDict) and type(value) is not kind:
            value = kind(value)
        super().__setitem__(key, _frozen(value))
        self._given.add(key)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConfigDict) and self.to_dict() == other.to_dict()

    def is_given(self, key: str) -> bool:
        section, _, rest = key.partition(".")
        return self[section].is_given(rest) if rest else key in self._given

    def update_as_preset(self, values: Mapping[str, Any]) -> None:
        """Sets these dotted keys, which still do not count as the user's choice."""
        self.update_from_flattened_dict(values)
        for section, _, key in (name.rpartition(".") for name in values):
            (self[section] if section else self)._given.discard(key)

    def mark_as_preset(self) -> None:
        self._given.clear()
        for section in self.values():
            if isinstance(section, Config):
                section.mark_as_preset()


class ModelConfig(Config):
    """`config.model`. Its keys are the fields of the model that it names, and change with the name.

    A field has the user's value; or else our config's, if the field is ours; or else its default.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # The keys that anyone assigned; and every key's value, even if this model lacks it.
        self.__dict__.update(_assigned=set(), _remembered={})
        super().__init__(*args, **kwargs)

    def __setitem__(self, key: str, value: Any) -> None:
        model = self._model()
        own = model and not model.is_our_field(key) and key in self.defaulted()
        if own or self._is_hidden(key):  # Its type is not ours to check.
            self._fields[key] = _frozen(value)
            self._given.add(key)
        else:
            super().__setitem__(key, value)
        self._assigned.add(key)
        self._remembered[key] = self._fields[key]
        self.refresh()

    def __getitem__(self, key: str) -> Any:
        return self._remembered[key] if self._is_hidden(key) else super().__getitem__(key)

    def __delitem__(self, key: str) -> None:
        if not self._is_hidden(key):
            super().__delitem__(key)
        self._given.discard(key)
        self._assigned.discard(key)
        self.refresh()

    def refresh(self) -> None:
        if not (model := self._model()):
            return
        shown = {key: self._fields[key] for key in TASK_KEYS & self._fields.keys()}
        for key, field in model.fields.items():
            if key in self._chosen():
                shown[key] = self._remembered[key]
            elif field.default is field.default_factory is dataclasses.MISSING:
                shown[key] = self._remembered.get(key)
            elif _is_plain(field.default):  # An activation function, say, is no key.
                default: Any = field.default
                default = float(default) if field.type is float and default is not None else default
                self._remembered.setdefault(key, shown.setdefault(key, default))
        self.__dict__["_fields"] = shown

    def mark_as_preset(self) -> None:
        super().mark_as_preset()
        self.refresh()

    def unused(self) -> list[str]:
        """The user's keys that the model lacks."""
        return sorted(self._given - self._fields.keys())

    def pardon_unused(self) -> None:
        self._given.intersection_update(self._fields)

    def defaulted(self) -> list[str]:
        """The keys that have the model's own default."""
        return sorted(self._fields.keys() - self._chosen() - TASK_KEYS)

    def leave_to_model(self, keys: Collection[str]) -> None:
        """A run of a user's subclass that began with the fields' defaults goes on with them."""
        if (model := self._model()) and not model.built_in:
            self._assigned.difference_update(set(keys) - self._given)
            self.refresh()

    def keep_defaults(self, stored: ConfigDict, defaulted: Collection[str] | None) -> list[str]:
        """Takes the stored run's values where both left the choice to the model. Returns the keys.

        Without a record of those, they are the ones at which the config's values were forced on it.
        """
        if defaulted is None:
            defaulted = [key for key, value in stored.items() if value == self._remembered.get(key)]
        both = (key for key in self.defaulted() if key in defaulted and key in stored)
        kept = {key: stored[key] for key in both if stored[key] != self[key]}
        self._fields.update(kept)
        return list(kept)

    def _model(self) -> Registered | None:
        return MODELS.get(self._fields.get("name"))

    def _chosen(self) -> set[str]:
        """The keys whose values win over the model's defaults."""
        model = self._model()
        return self._given | {key for key in self._assigned if model and model.is_our_field(key)}

    def _is_hidden(self, key: str) -> bool:
        """The model lacks it, but it may be read and assigned. `check_model` then names it."""
        former = model.family.former_keys if (model := self._model()) else ()
        return key not in self and (key in self._given or key in former)


def _frozen(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _is_plain(value: Any) -> bool:
    plain = type(value) in (bool, int, float, str, type(None))
    return all(map(_is_plain, value)) if type(value) is tuple else plain


def flatten(config: ConfigDict) -> dict[str, Any]:
    """The values by dotted key, such as "train.steps"."""
    return traverse_util.flatten_dict(config.to_dict(), sep=".")


def changed(config: ConfigDict, changes: Mapping[str, Any]) -> Config:
    """A copy with other values at these dotted keys."""
    config = copy.deepcopy(config)
    config.update_from_flattened_dict(changes)
    return config
