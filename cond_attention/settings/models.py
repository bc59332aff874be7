"""Finds a model by `config.model.name` and builds it."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, TypeVar

import flax.linen as nn
from ml_collections import ConfigDict

from cond_attention.errors import InputError, suggest
from cond_attention.models.baselines.att_fcn import AttFCN
from cond_attention.models.baselines.deep_vs import DeepVS
from cond_attention.models.baselines.dram import DRAM
from cond_attention.models.baselines.emb_glstm import EmbGLSTM
from cond_attention.models.baselines.goodfellow import Goodfellow
from cond_attention.models.baselines.hard_attention import HardAttention
from cond_attention.models.baselines.m_rnn import MultimodalRNN
from cond_attention.models.baselines.nic import NIC
from cond_attention.models.baselines.sca_cnn import SCACNN
from cond_attention.models.baselines.soft_attention import SoftAttention
from cond_attention.models.baselines.soft_reader import SoftReader
from cond_attention.models.baselines.st_cnn import SpatialTransformerCNN
from cond_attention.models.conditional_captioner import ConditionalCaptioner
from cond_attention.models.conditional_reader import ConditionalReader
from cond_attention.models.decoder import Decoder
from cond_attention.models.guided_captioner import GuidedCaptioner
from cond_attention.models.hybrid_captioner import HybridCaptioner
from cond_attention.settings.loading import base_config

ModuleType = TypeVar("ModuleType", bound=type[nn.Module])

_RESERVED: dict[str, type[nn.Module]] = {
    "conditional_reader": ConditionalReader,
    "conditional_captioner": ConditionalCaptioner,
    "guided_captioner": GuidedCaptioner,
}
# A user's program may have taken any of these names before we did, so it may replace them.
_MODELS = _RESERVED | {
    "hybrid_captioner": HybridCaptioner,
    "goodfellow": Goodfellow,
    "st_cnn": SpatialTransformerCNN,
    "dram": DRAM,
    "soft_reader": SoftReader,
    "nic": NIC,
    "deep_vs": DeepVS,
    "m_rnn": MultimodalRNN,
    "soft_attention": SoftAttention,
    "hard_attention": HardAttention,
    "sca_cnn": SCACNN,
    "att_fcn": AttFCN,
    "emb_glstm": EmbGLSTM,
}
_SIZES = {"kernel", "dense", "glimpses", "patch", "zoom", "sigma"}
_SIZES |= {"word_width", "attention_width", "dimensions", "attributes", "top"}
_WEIGHTS = {"reinforce", "entropy", "spread", "sample_rate"}


def register_model(name: str) -> Callable[[ModuleType], ModuleType]:
    """Class decorator that lets `config.model.name = name` choose a Flax module.

    docs/your-model.md says what the module takes and returns.
    """
    if name in _RESERVED:
        raise InputError(f"{name!r} is a built-in model; register yours under another name.")

    def register(module: ModuleType) -> ModuleType:
        _MODELS[name] = module
        return module

    return register


def model_class(config: ConfigDict) -> type[nn.Module]:
    """The module that a config names, once the keys under `model` are known to suit it."""
    name = config.model.name
    if name not in _MODELS:
        raise InputError(
            f"model.name: there is no model {name!r}; {suggest(name, _MODELS)} "
            "A model of your own needs cond_attention.register_model in this process."
        )
    if issubclass(_MODELS[name], Decoder) != (config.task == "captioning"):
        raise InputError(
            f"model.name: {name} is no model for {config.task}; choose another config."
        )
    fields = _fields(_MODELS[name])
    for key in config.model:
        if key not in fields and key not in base_config(config.task).model:
            raise InputError(f"{name} has no setting model.{key}; {suggest(key, fields)}")
        if _MODELS[name].__module__.startswith(f"{__package__}.baselines"):
            _check_number(key, config.model[key])
    return _MODELS[name]


def _check_number(key: str, value: Any) -> None:
    """`check_config` cannot do this: in a user's model the same key may mean anything."""
    if key in _SIZES and not 0 < value < math.inf:
        raise InputError(f"model.{key} is {value!r}; it must be above 0.")
    if key in _WEIGHTS and not 0 <= value < math.inf:
        raise InputError(f"model.{key} is {value!r}; it must be 0 or more.")


def build_model(config: ConfigDict, **offered: Any) -> nn.Module:
    """Fills the module's fields from `config.model` and from what the task offers."""
    module = model_class(config)
    values = config.model.to_dict() | offered
    return module(**{field: values[field] for field in _fields(module) if field in values})


def _fields(module: type[nn.Module]) -> list[str]:
    return [f.name for f in dataclasses.fields(module) if f.name not in ("name", "parent")]
