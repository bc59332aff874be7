"""He et al. 2019, Table 2: modified soft attention, on the same finer feature map as att1."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_soft:{preset}")
    if preset == "small":
        config.model.update(widths=(32, 64, 128), depths=(2, 2, 2), pools=(2, 2, 1))
        config.model.attend = ("conv3_2",)
    else:
        config.model.pools = (1, 1, 2, 2, 1)
    return config
