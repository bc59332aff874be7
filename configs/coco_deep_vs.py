"""He et al. 2019, Table 4: the caption generator of Karpathy and Fei-Fei's Deep VS."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"captioning_baseline:{preset}")
    config.model.name = "deep_vs"
    if preset != "small":
        config.encoder.output = "vector"
    return config
