"""He et al. 2019, Table 4, and Zhou et al. 2017, Table 5: Xu et al.'s hard attention."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"coco_soft:{preset}")
    config.model.name = "hard_attention"
    return config
