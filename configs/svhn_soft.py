"""He et al. 2019, Table 2: standard soft attention, on the 4x4 feature map of an ordinary VGG."""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_att2:{preset}")
    config.model.name = "soft_reader"
    if preset == "small":
        config.model.attend = ("conv4_1",)
    return config
