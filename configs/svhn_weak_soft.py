"""He et al. 2019, Table 3: standard soft attention, on whole photos."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_weak_att2:{preset}")
    model = cond_attention.get_config(f"svhn_soft:{preset}").model
    model.positions = config.model.positions
    config.model = model
    return config
