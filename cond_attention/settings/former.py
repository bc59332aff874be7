"""The values that our configs had in an earlier release, which runs begun then keep."""

from ml_collections import ConfigDict

from cond_attention.runtime.console import say
from cond_attention.settings.config import Config, flatten

# The key, its value then, and its value now.
_CHANGES = [
    ("encoder.name", "resnet50", "siglip2"),
]


def keep_former(config: Config, earlier: ConfigDict, resumed: bool) -> None:
    """Unless the user chose otherwise. From `init_from` it keeps what the weights depend on."""
    old, new = flatten(earlier), flatten(config)
    for key, then, now in _CHANGES:
        changed = (old.get(key), new.get(key)) == (then, now) and not config.is_given(key)
        if changed and (resumed or key in _WEIGHTS):
            config.update_from_flattened_dict({key: then})
            say(f"Keeping {key}={then!r}, with which these weights were trained.")


_WEIGHTS = {"encoder.name"}
