"""He et al. 2019, Table 4: Google NIC, on VGG-16 in place of GoogLeNet."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"captioning_baseline:{preset}")
    config.model.squash = False
    if preset != "small":
        config.encoder.output = "vector"
    return config
