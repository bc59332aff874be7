"""Configs from their files and from stored models."""

import copy
import inspect
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from cond_attention.errors import InputError, suggest
from cond_attention.settings.config import Config, ModelConfig
from cond_attention.settings.models import TASK_KEYS
from cond_attention.settings.user_code import blaming

_PACKAGE = Path(__file__).resolve().parents[1]
# An installed copy carries the configs inside the package; a checkout has them beside it.
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_PRESETS = ("small", "fast")


def names_in(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("[!_]*.py"))


def find_file(name: str, folder: Path, kind: str) -> Path:
    """A user's Python file, or one of ours by its name."""
    path = Path(name).expanduser() if name.endswith(".py") else folder / f"{name}.py"
    if not path.is_file():
        raise InputError(f"There is no {kind} {name!r}; {suggest(path.stem, names_in(folder))}")
    return path


def split_preset(name: str) -> tuple[str, str]:
    """Splits "svhn_att2:small" into "svhn_att2" and "small"."""
    head, colon, preset = name.rpartition(":")
    return (head, preset) if colon and not preset.endswith(".py") else (name, "")


def read_config(name: str, if_any: str = "") -> Config:
    """`if_any` is a preset for a file that takes one."""
    name, preset = split_preset(name)
    path = find_file(name, FOLDER, "config")
    ours = path.resolve().parent == FOLDER
    if ours and preset not in ("", *_PRESETS):
        raise InputError(f"{name} has no preset {preset!r}; {suggest(preset, _PRESETS)}")
    with blaming(path):
        names = runpy.run_path(str(path))
        make = names.get("get_config", lambda *_: None)
        preset = preset or if_any * bool(inspect.signature(make).parameters)
        if preset == "fast" and names.get("NO_FAST_PRESET"):
            raise InputError(":fast is for the two papers' own models; leave it out.")
        config = make(preset) if preset else make()
    if not isinstance(config, ConfigDict):
        raise InputError(f"{path} needs a function get_config() that returns a ConfigDict.")
    config = Config(config)
    if ours:
        config.mark_as_preset(f"{path.stem}:{preset}" if preset else path.stem)
    return config.lock()


def base_config(task: str) -> Config:
    """Returns the config that has every key of a task, with its default."""
    if not task.isidentifier():  # A stored config must never choose a file to run.
        raise InputError(f"There is no task {task!r}.")
    return read_config(f"{task}_base")


def completed(values: Mapping[str, Any] | ConfigDict) -> Config:
    """Returns a copy of the values as a Config, with the default of each key that they lack."""

    def fill(config: Config, base: Config) -> None:
        for key, value in base.items():
            if key not in config and (key in TASK_KEYS or not isinstance(base, ModelConfig)):
                config[key] = value
            elif isinstance(value, Config) and isinstance(config[key], Config):
                fill(config[key], value)

    config = Config(copy.deepcopy(values)).unlock()
    fill(config, base_config(config.get("task", "reading")))
    config.model.refresh()  # The model may have been registered since it was named.
    return config.lock()
