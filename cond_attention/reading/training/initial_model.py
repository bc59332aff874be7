"""Fits a config that fine-tunes `text` to the model and the weights that the user chose."""

from typing import Any

from ml_collections import ConfigDict

from cond_attention.settings.config import Config, flatten
from cond_attention.settings.models import find_registered

# The keys in which two readers of the design of `text` may differ, and on which the weights depend.
_ARCHITECTURE = ("widths", "depths", "mixers", "hidden", "positions", "reach", "layer_norm")


def adapted_values(config: Config, initial_config: ConfigDict | None) -> dict[str, Any]:
    """Returns new values by dotted key. It leaves out the keys that the user set.

    The model takes the architecture of initial weights that fit any image size. It keeps the aspect
    ratio only if those weights did, and if it is known to work at any width.
    """
    values: dict[str, Any] = {}
    if initial_config and _fits_any_size(initial_config.model) and config.model.get("column_pools"):
        keys = ["data.keep_aspect", *(f"model.{key}" for key in _ARCHITECTURE)]
        values = {key: x for key, x in flatten(initial_config).items() if key in keys}
    if not (find_registered(config.model.name).built_in and _fits_any_size(config.model)):
        values["data.keep_aspect"] = False
    if config.data.trim or config.model.get("sweep"):
        values["data.keep_aspect"] = False
    if config.locator.name:  # The locator determines which kind of reader follows it.
        values["data.keep_aspect"] = config.locator.name == "regions"
    current = flatten(config)
    return {key: x for key, x in values.items() if key in current and not config.is_given(key)}


def _fits_any_size(model: ConfigDict) -> bool:
    return model.name == "ctc_reader" or bool(model.get("any_size") and model.get("stops"))
