"""Refuses a config with an unknown key or an impossible value, before any work starts."""

import json
import math
from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict

from cond_attention.errors import InputError, suggest
from cond_attention.settings.loading import base_config, flatten

_CHOICES = {
    "task": ("reading", "captioning"),
    "encoder.output": ("map", "vector"),
    "model.transfer": ("tanh", "relu", "sigmoid", "softmax", "tempered_softmax"),
    "dtype": ("auto", "float32", "bfloat16"),
    "parallelism": ("shard_map", "pmap"),
    "data.crop": ("auto", "box", "square", "none"),
    "optimizer.schedule": ("constant", "one_cycle"),
    "locator.name": ("", "attention", "supervised"),
} | {f"stages.stage{n}.objective": ("cross_entropy", "self_critical") for n in range(1, 5)}
_RANGES: list[tuple[str, Callable[[Any], bool], str]] = [
    (
        "above 0",
        lambda x: x > 0,
        "train.batch_size train.log_every train.eval_every train.checkpoint_every "
        "optimizer.learning_rate model.hidden model.first_stride optimizer.epsilon "
        "decode.beam_size data.max_words data.min_count train.captions_per_image "
        "stages.stage1.rate stages.stage2.rate stages.stage3.rate stages.stage4.rate "
        "model.temperature",
    ),
    (
        "one or more whole numbers above 0",
        lambda xs: bool(xs) and all(isinstance(x, int) and x > 0 for x in xs),
        "model.widths model.depths model.pools",
    ),
    (
        "0 or more",
        lambda x: x >= 0,
        "model.ngram model.doubly_stochastic",
    ),
    ("8 or more", lambda x: x >= 8, "locator.height locator.width"),
    ("between 0 and 1", lambda x: 0 < x < 1, "locator.share"),
    ("2 or more", lambda x: x >= 2, "train.samples"),
    ("one or more layer names", bool, "model.attend"),
    ("0, or 8 or more", lambda x: x == 0 or x >= 8, "data.height data.width"),
    ("between 0 and 0.5", lambda x: 0 < x < 0.5, "data.validation_share"),
    ("from 0 to below 0.5", lambda x: x < 0.5, "data.test_share"),
    (
        "from 0 to below 1",
        lambda x: x < 1,
        "model.norm_momentum model.dropout model.lstm_dropout augment.zoom augment.shear "
        "optimizer.beta1 train.label_smoothing",
    ),
    ("from 0 to below 2", lambda x: x < 2, "model.cnn_dropout model.decoder_dropout"),
    ("from 0 to 4294967295", lambda x: x < 2**32, "seed"),
]
_RULES = {key: (wanted, holds) for wanted, holds, keys in _RANGES for key in keys.split()}


def check_config(config: ConfigDict) -> None:
    """Keys under `model` that the base config lacks are checked against the module instead."""
    _check_choice("task", config.task)
    base = flatten(base_config(config.task))
    for key, value in flatten(config).items():
        try:
            json.dumps(value)
        except TypeError as error:
            raise InputError(f"{key} must be a number, a string or a tuple of them.") from error
        if key not in base and not key.startswith("model."):
            raise InputError(f"There is no config key {key!r}; {suggest(key, base)}")
        if key in base or key in _CHOICES or key in _RULES:
            _check_value(key, value, like=base.get(key, value))
    if not (config.train.steps or config.train.epochs):
        raise InputError("train.steps is 0; it must be above 0, unless train.epochs is.")
    if config.task == "reading" and config.locator.name and config.data.crop != "none":
        raise InputError("A locator takes whole photos; set data.crop=none.")
    for name, stage in config.get("stages", {}).items():
        if stage.objective == "self_critical" and stage.encoder_rate:
            raise InputError(f"A self-critical stage needs stages.{name}.encoder_rate=0.")


def _check_value(key: str, value: Any, like: Any) -> None:
    if not isinstance(value, int | float if isinstance(like, float) else type(like)):
        raise InputError(f"{key} is {value!r}; give a value like {like!r}.")
    if isinstance(value, int | float) and not 0 <= value < math.inf:
        raise InputError(f"{key} is {value!r}; it must be finite and not negative.")
    if key in _CHOICES:
        _check_choice(key, value)
    if key in _RULES and not _RULES[key][1](value):
        raise InputError(f"{key} is {value!r}; it must be {_RULES[key][0]}.")


def _check_choice(key: str, value: Any) -> None:
    if value not in (choices := _CHOICES[key]):
        named = ", ".join(filter(None, choices))
        raise InputError(f"{key} is {value!r}, not one of {named}; {suggest(str(value), choices)}")
