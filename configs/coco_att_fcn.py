"""Zhou et al. 2017, Table 5: You et al.'s ATT-FCN, with predicted attributes and no ensemble."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"captioning_baseline:{preset}")
    config.model.name = "att_fcn"
    if preset == "small":
        config.model.attributes = 256
    else:
        config.model.word_width = 300
    return config
