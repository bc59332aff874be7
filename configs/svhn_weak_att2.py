"""He et al. 2019, Table 3, conditional-model-att2: whole photos, attention on two layers.

    python -m experiments.main --config=configs/svhn_weak_att2.py[:small] --config.data.path=SVHN

The paper reports an accuracy of 80.45%, which is very probably per digit.
docs/results.md has our scores and run times, on a subset of SVHN.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_att2:{preset}")
    config.data.crop = "none"
    config.locator.boxes = True
    if preset in ("small", "fast"):
        # The input is wide because the photos are wide and their digits are narrow. A digit may
        # touch the edge, so augmentation keeps the whole photo in view. That shrinks the photo by
        # as much as it is warped, so the warps are slight.
        config.data.update(height=40, width=128, trim=0)
        config.augment.update(keep_whole=True, zoom=0.1, rotate=1.5, shear=0.15)
        config.model.positions = True
    if preset == "small":
        config.train.steps = 4200
    return config
