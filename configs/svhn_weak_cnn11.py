"""He et al. 2019, Table 3: the 11-layer CNN, on whole photos."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_weak_att2:{preset}")
    config.model = cond_attention.get_config(f"svhn_cnn11:{preset}").model
    return config
