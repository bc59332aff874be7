"""He et al. 2019, Table 2: the 10-layer CNN.

We build it as the 11-layer CNN without its locally connected layer.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_cnn11:{preset}")
    config.model.local = False
    return config
