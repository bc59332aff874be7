"""Refuses a config with an unknown key or an impossible value, before any work starts."""

import contextlib
import json
from collections.abc import Mapping

from ml_collections import ConfigDict

from cond_attention.errors import InputError, suggest
from cond_attention.settings.config import flatten
from cond_attention.settings.loading import base_config
from cond_attention.settings.models import check_model
from cond_attention.settings.rules import ABOVE_0, BELOW_1, Rule, check_value, one_of


def _is_encoding(name: str) -> bool:
    with contextlib.suppress(LookupError, ValueError):
        return bool("a".encode(name or "utf-8"))
    return False


_RULES = {
    "data.encoding": Rule("empty, or a name such as utf-8, gbk or cp1251", _is_encoding),
    "data.split_by": one_of("auto", "content", "path"),
    "seed": Rule("from 0 to 4294967295", lambda x: x < 2**32),
    "dtype": one_of("auto", "float32", "bfloat16"),
    "parallelism": one_of("shard_map", "pmap"),
    "data.height data.width": Rule("0, or 8 or more", lambda x: x == 0 or x >= 8),
    "data.validation_share": Rule("between 0 and 0.5", lambda x: 0 < x < 0.5),
    "data.test_share": Rule("from 0 to below 0.5", lambda x: x < 0.5),
    "optimizer.schedule": one_of("constant", "one_cycle", "trapezoid"),
    "optimizer.learning_rate optimizer.epsilon train.batch_size": ABOVE_0,
    "optimizer.beta1": BELOW_1,
    "train.log_every train.eval_every train.checkpoint_every": ABOVE_0,
}


def check_config(config: ConfigDict, task_rules: Mapping[str, Rule]) -> None:
    """Raises `InputError` if the config has an unknown key or an invalid value.

    An entry of `task_rules` may name several keys, separated by spaces. The model's own keys are
    checked against its fields by `check_model`.
    """
    rules = {
        key: rule for keys, rule in (_RULES | dict(task_rules)).items() for key in keys.split()
    }
    defaults = flatten(base_config(config.task))
    for key, value in flatten(config).items():
        try:
            json.dumps(value)
        except TypeError as error:
            raise InputError(f"{key} must be a number, a string or a tuple of them.") from error
        if key.startswith("model.") and not (key in rules and key in defaults):
            continue
        if key not in defaults:
            raise InputError(f"There is no config key {key!r}; {suggest(key, defaults)}")
        check_value(key, value, defaults[key], rules.get(key))
    is_tuning = config.get("fallback") or config.get("init_from")  # Then the data sets the steps.
    if not (config.train.steps or config.train.epochs or is_tuning):
        raise InputError("train.steps is 0; it must be above 0, unless train.epochs is.")
    check_model(config)
