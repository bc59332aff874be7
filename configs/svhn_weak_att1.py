"""He et al. 2019, Table 3, conditional-model-att1: whole photos, attention on one layer (L2).

    python -m experiments.main --config=configs/svhn_weak_att1.py[:small] --config.data.path=SVHN

The paper reports an accuracy of 79.04%, which is very probably per digit.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_weak_att2:{preset}")
    config.model.attend = config.model.attend[-1:]
    return config
