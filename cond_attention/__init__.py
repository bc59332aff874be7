"""Models that read a sequence out of an image and show where they looked.

The names in `__all__` are the public API. Every submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cond_attention.errors import InputError
    from cond_attention.inference.loading import load
    from cond_attention.inference.prediction import Prediction
    from cond_attention.models.registry import register_model
    from cond_attention.settings.loading import get_config
    from cond_attention.training.run import train

__version__ = "0.1.0"
__all__ = ["InputError", "Prediction", "get_config", "load", "register_model", "train"]

# Imported on first use, so that `--help` does not wait for JAX.
_HOMES = {
    "InputError": "errors",
    "Prediction": "inference.prediction",
    "get_config": "settings.loading",
    "load": "inference.loading",
    "register_model": "models.registry",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
