"""He et al. 2019, Table 2: Ba et al.'s DRAM, reading forwards only."""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_att2:{preset}")
    config.model.name = "dram"
    if preset == "small":
        config.model.update(widths=(32, 64, 96), pools=(2, 2, 2), dense=192, glimpses=2)
        config.model.update(zoom=2.0, reinforce=0.1, batch_norm=True)
    return config
