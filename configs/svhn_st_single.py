"""He et al. 2019, Table 2: ST-CNN Single, with one spatial transformer on the image."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_cnn11:{preset}")
    config.model.name = "st_cnn"
    if preset == "small":
        config.model.update(widths=(32, 32, 64, 64, 128, 128, 128), pools=(1, 2, 1, 2, 1, 2, 2))
    return config
