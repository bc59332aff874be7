"""He et al. 2019, Table 2: ST-CNN Multi, with spatial transformers before four convolutions."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_st_single:{preset}")
    config.model.multi = True
    return config
