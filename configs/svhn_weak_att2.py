"""He et al. 2019, Table 3, conditional-model-att2: whole photos, attention on two layers.

    python -m experiments.main --config=configs/svhn_weak_att2.py[:small] --config.data.path=SVHN

Published: 80.45%, very probably per digit. Our scores and run times: docs/results.md.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_att2:{preset}")
    config.data.crop = "none"
    config.locator.boxes = True
    if preset in ("small", "fast"):
        # The photos are wide and their digits narrow. A digit may touch the edge, and keeping the
        # whole photo in view shrinks it by as much as it is warped, so the warps are slight.
        config.data.update(height=40, width=128, trim=0)
        config.augment.update(keep_whole=True, zoom=0.1, rotate=1.5, shear=0.15)
        config.model.positions = True
    if preset == "small":
        config.train.steps = 4200
    return config
