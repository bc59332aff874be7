"""He et al. 2019, Table 2: Goodfellow et al.'s 11-layer CNN."""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_att2:{preset}")
    config.model.name = "goodfellow"
    if preset == "small":
        config.model.update(widths=(24, 48, 64, 96, 128, 128, 128, 128), pools=(2, 1) * 4)
        config.model.update(kernel=3, dense=256, batch_norm=True)
    return config
