"""He et al. 2019, Table 3, conditional-model-att2: whole photos, attention on two layers.

    python -m experiments.main --config=configs/svhn_weak_att2.py[:small] --config.data.path=SVHN

Published: 80.45%, very probably per digit. Our scores and run times: docs/results.md.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_att2:{preset}")
    config.data.crop = "none"
    if preset == "small":
        # The photos are about twice as wide as high, and a digit may touch the edge.
        config.data.update(height=48, width=96, trim=0)
        config.augment.update(keep_whole=True, rotate=4.0)
        config.model.positions = True
        config.train.steps = 4000
    return config
