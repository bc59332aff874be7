"""`--config.KEY=TEXT`. ml-collections' own flags would refuse 3e5 steps, and misread `a,b`."""

import ast
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from cond_attention.errors import InputError, suggest
from cond_attention.settings.config import flatten
from cond_attention.settings.models import find_registered

_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def override(config: ConfigDict, texts: Mapping[str, str]) -> None:
    """Reads each text as the type that its key has. The model goes first, for it brings keys."""
    if "model.name" in texts:
        find_registered(texts["model.name"])
        config.model.name = texts["model.name"]
    for key, text in texts.items():
        known = flatten(config)
        if key not in known:
            raise InputError(f"There is no config key {key!r}; {suggest(key, known)}")
        like = known[key]
        try:
            config.update_from_flattened_dict({key: _parse(text, like)})
        except (ValueError, KeyError, SyntaxError, TypeError, OverflowError) as error:
            raise InputError(
                f"--config.{key}={text} is not valid; give a value like {like!r}."
            ) from error


def _parse(text: str, like: Any) -> Any:
    match like:
        case bool():
            return _BOOLEANS[text.lower()]
        case int():
            whole = text.isdigit() or not float(text).is_integer()
            return int(text) if whole else int(float(text))
        case float() | str():
            return type(like)(text)
        case (int() | float() | str() as first, *_):
            items = [item.strip(" '\"") for item in text.strip("()[] ").split(",")]
            return tuple(_parse(item, first) for item in items if item)
        case _:
            return ast.literal_eval(text)
