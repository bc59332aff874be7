"""Locate, then read: a whole-photo reader's attention gives a crop, and a second reader reads it.

    cond-attention train --config=svhn_two_pass[:small] --config.data.path=SVHN

It trains on labels alone, with no box. Our scores and run times: docs/results.md.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"svhn_att2:{preset}")
    config.data.crop = "none"
    config.model.positions = True
    config.locator.update(name="attention", boxes=True)
    config.train.steps *= 2
    config.train.epochs *= 2
    if preset == "small":  # The first pass is svhn_weak_att2:small.
        config.train.steps = 8400
    return config
