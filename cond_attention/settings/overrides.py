"""Applies the command line's `--config.KEY=TEXT` flags.

The flags of ml-collections are not used, because they would reject `3e5` as a number of steps, and
misread `a,b`.
"""

import ast
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from cond_attention.errors import InputError, suggest
from cond_attention.settings.config import flatten
from cond_attention.settings.models import find_registered

_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def override(config: ConfigDict, texts: Mapping[str, str]) -> None:
    """Sets dotted keys in place, parsing each text as the type of the key's current value.

    `model.name` is set first, because it determines the other keys under `model`.
    """
    if "model.name" in texts:
        find_registered(texts["model.name"])
        config.model.name = texts["model.name"]
    for key, text in texts.items():
        current_values = flatten(config)
        if key not in current_values:
            raise InputError(f"There is no config key {key!r}; {suggest(key, current_values)}")
        example = current_values[key]
        try:
            config.update_from_flattened_dict({key: _parse(text, example)})
        except (ValueError, KeyError, SyntaxError, TypeError, OverflowError) as error:
            raise InputError(
                f"--config.{key}={text} is not valid; give a value like {example!r}."
            ) from error


def _parse(text: str, example: Any) -> Any:
    """Parses the text as a value of the same type as `example`."""
    match example:
        case bool():
            return _BOOLEANS[text.lower()]
        case int():
            # Text such as "3e5" goes through `float`. A fraction goes to `int`, which rejects it.
            parse_directly = text.isdigit() or not float(text).is_integer()
            return int(text) if parse_directly else int(float(text))
        case float() | str():
            return type(example)(text)
        case (int() | float() | str() as first, *_):
            items = [item.strip(" '\"") for item in text.strip("()[] ").split(",")]
            return tuple(_parse(item, first) for item in items if item)
        case () if not text.strip().startswith(("(", "[")):  # A list of paths, which starts empty.
            return tuple(filter(None, map(str.strip, text.split(","))))
        case _:
            return ast.literal_eval(text)
