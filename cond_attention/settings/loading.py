"""Configs from their files, from the command line, and from a stored model."""

import ast
import runpy
import traceback
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from cond_attention.errors import InputError, suggest

_PACKAGE = Path(__file__).resolve().parents[1]
# An installed copy carries the configs inside the package; a checkout has them beside it.
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_PRESETS = ("small", "fast")
_FAST_MODELS = {
    "conditional_reader",
    "conditional_captioner",
    "guided_captioner",
    "hybrid_captioner",
}
_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def config_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("[!_]*.py"))


def split_preset(name: str) -> tuple[str, str]:
    """Splits "svhn_att2:small" into "svhn_att2" and "small"."""
    head, colon, preset = name.rpartition(":")
    return (head, preset) if colon and not preset.endswith(".py") else (name, "")


def get_config(name: str | Path) -> ConfigDict:
    """Returns a config by its name or file, with an optional preset: "svhn_att2:small".

    The config is locked, so assigning to a mistyped key is an error.
    """
    name, preset = split_preset(str(name))
    path = Path(name).expanduser() if name.endswith(".py") else FOLDER / f"{name}.py"
    if not path.is_file():
        raise InputError(f"There is no config {name!r}; {suggest(path.stem, config_names())}")
    ours = path.resolve().parent == FOLDER
    if ours and preset not in ("", *_PRESETS):
        raise InputError(f"{name} has no preset {preset!r}; {suggest(preset, _PRESETS)}")
    try:
        make = runpy.run_path(str(path)).get("get_config", lambda *_: None)
        config = make(preset) if preset else make()
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise InputError(f"{path}{''.join(lines[-1:])}: {error}") from error
    if not isinstance(config, ConfigDict):
        raise InputError(f"{path} needs a function get_config() that returns a ConfigDict.")
    if ours and preset == "fast" and (config.train.steps or config.model.name not in _FAST_MODELS):
        raise InputError(
            f"{name} has no preset 'fast', which is for the two papers' own models, such as "
            "svhn_att2; leave it out."
        )
    return config.lock()


def base_config(task: str) -> ConfigDict:
    """Every key of a task. A key that is added here must default to the old behaviour."""
    return get_config(f"{task}_base")


def flatten(config: ConfigDict, prefix: str = "") -> dict[str, Any]:
    """The values by dotted key, such as "train.steps"."""
    flat = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def completed(values: dict[str, Any]) -> ConfigDict:
    """A config with these values, and the defaults for keys that came after they were stored."""

    def merge(base: dict[str, Any], new: Any) -> Any:
        if isinstance(new, dict):
            return base | {key: merge(base.get(key, {}), value) for key, value in new.items()}
        return tuple(merge({}, item) for item in new) if isinstance(new, list) else new

    return ConfigDict(merge(base_config(values.get("task", "reading")).to_dict(), values)).lock()


def override(config: ConfigDict, key: str, text: str) -> None:
    """Applies `--config.KEY=TEXT`, reading the text as the type that the key has now."""
    flat = flatten(config)
    if key not in flat:
        raise InputError(f"There is no config key {key!r}; {suggest(key, flat)}")
    try:
        value = _parse(text, like=flat[key])
    except (ValueError, KeyError, SyntaxError, TypeError, OverflowError) as error:
        raise InputError(
            f"--config.{key}={text} is not valid; give a value like {flat[key]!r}."
        ) from error
    config.update_from_flattened_dict({key: value})


def _parse(text: str, like: Any) -> Any:
    match like:
        case bool():
            return _BOOLEANS[text.lower()]
        case int():
            whole = text.isdigit() or not float(text).is_integer()
            return int(text) if whole else int(float(text))  # 3e5 is a fine number of steps.
        case float():
            return float(text)
        case str():
            return text
        case (first, *_):
            items = [item.strip(" '\"") for item in text.strip("()[] ").split(",")]
            return tuple(_parse(item, first) for item in items if item)
        case _:
            return ast.literal_eval(text)
