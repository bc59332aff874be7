"""Loads configs from their Python files, and fills in the keys that a config lacks."""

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
from cond_attention.settings.user_code import reporting_user_errors

_PACKAGE = Path(__file__).resolve().parents[1]
# An installed copy carries the configs inside the package; a checkout has them beside it.
CONFIGS_FOLDER = (
    _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
)
_PRESETS = ("small", "fast")


def names_in(folder: Path) -> list[str]:
    """Returns the names of a folder's Python files, except those that begin with an underscore."""
    return sorted(path.stem for path in folder.glob("[!_]*.py"))


def find_file(name: str, folder: Path, kind: str) -> Path:
    """Returns the path of a user's Python file, or of the built-in file `name` in `folder`.

    `kind` says what the file is, for the error message.
    """
    path = Path(name).expanduser() if name.endswith(".py") else folder / f"{name}.py"
    if not path.is_file():
        raise InputError(f"There is no {kind} {name!r}; {suggest(path.stem, names_in(folder))}")
    return path


def split_preset(name: str) -> tuple[str, str]:
    """Splits "svhn_att2:small" into "svhn_att2" and "small"."""
    head, colon, preset = name.rpartition(":")
    return (head, preset) if colon and not preset.endswith(".py") else (name, "")


def read_config(name: str, default_preset: str = "") -> Config:
    """Runs a config's file, and returns the locked config. `name` may end in ":PRESET".

    `default_preset` is the preset to use if `name` has none and the file's `get_config` takes one.
    """
    name, preset = split_preset(name)
    path = find_file(name, CONFIGS_FOLDER, "config")
    is_built_in = path.resolve().parent == CONFIGS_FOLDER
    if is_built_in and preset not in ("", *_PRESETS):
        raise InputError(f"{name} has no preset {preset!r}; {suggest(preset, _PRESETS)}")
    with reporting_user_errors(path):
        file_globals = runpy.run_path(str(path))
        get_config = file_globals.get("get_config", lambda *_: None)
        if not preset and inspect.signature(get_config).parameters:
            preset = default_preset
        if preset == "fast" and file_globals.get("NO_FAST_PRESET"):
            raise InputError(":fast is for the two papers' own models; leave it out.")
        config = get_config(preset) if preset else get_config()
    if not isinstance(config, ConfigDict):
        raise InputError(f"{path} needs a function get_config() that returns a ConfigDict.")
    config = Config(config)
    if is_built_in:
        config.mark_as_preset(f"{path.stem}:{preset}" if preset else path.stem)
    return config.lock()


def base_config(task: str) -> Config:
    """Returns the config that has every key of a task, with its default."""
    if not task.isidentifier():  # A stored config must never choose a file to run.
        raise InputError(f"There is no task {task!r}.")
    return read_config(f"{task}_base")


def with_defaults(values: Mapping[str, Any] | ConfigDict) -> Config:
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
