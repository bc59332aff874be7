"""Models that read a sequence out of an image and show where they looked.

The names in `__all__` are the public API. Every submodule but `models` is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cond_attention import models
    from cond_attention.captioning.models.decoder import Decoder
    from cond_attention.encoders.registry import register_encoder
    from cond_attention.errors import InputError
    from cond_attention.inference.model import load
    from cond_attention.inference.prediction import Prediction
    from cond_attention.tasks import get_config, register_model
    from cond_attention.training import train

__version__ = "0.1.0"
__all__ = ["Decoder", "InputError", "Prediction", "get_config", "load", "models"]
__all__ += ["register_encoder", "register_model", "train"]

# The module that defines each public name. These modules are imported on first use, so that
# `--help` does not wait for JAX.
_MODULE_BY_NAME = {
    "Decoder": "captioning.models.decoder",
    "InputError": "errors",
    "Prediction": "inference.prediction",
    "get_config": "tasks",
    "load": "inference.model",
    "register_encoder": "encoders.registry",
    "register_model": "tasks",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name == "models":
        return importlib.import_module(f"{__name__}.models")
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
