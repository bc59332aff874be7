"""Values that our configs had in an earlier release, and that a run begun then keeps."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from cond_attention.settings.config import Config, flatten

Changes = Mapping[str, tuple[Any, Any]]  # By key: its value then, and its value now.
_OF_WEIGHTS: Changes = {
    "encoder.name": ("resnet50", "siglip2"),
    "model.hidden": (384, 256),
    "model.normalise": (False, True),
    "model.feed_word": (False, True),
    "model.head_ratio": (2, 1),
    "model.squash": (True, False),
}
_OF_TRAINING: Changes = {
    "augment.overlong": (0.0, 0.1),
    "model.dropout": (0.5, 0.3),
    "stages.stage1.share": (30.0, 0.0),
}
_OF_THE_START = ("model.word_deviation",)  # Only a run's first weights depend on these.


def former_values(config: Config, earlier: ConfigDict, resumed: bool) -> dict[str, Any]:
    """For keys that the user left to the config. `init_from` brings fewer than resuming does."""
    old, new = flatten(earlier), flatten(config)
    changes = {**_OF_WEIGHTS, **(_OF_TRAINING if resumed else {})}
    keys = [key for key, change in changes.items() if (old.get(key), new.get(key)) == change]
    keys += [k for k in _OF_THE_START if resumed and k in old and old[k] != new.get(k, old[k])]
    return {key: old[key] for key in keys if not config.is_given(key)}
