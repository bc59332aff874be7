"""Two readers in sequence: the first one's attention locates the number, and the second reads it.

    cond-attention train --config=svhn_two_pass[:small] --config.data.path=SVHN

The first reader sees the whole photo, and the second sees a crop. Training needs labels but no
boxes. docs/results.md has our scores and run time for `:small`, on a subset of SVHN.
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
    if preset == "small":  # The first pass then trains for as long as svhn_weak_att2:small.
        config.train.steps = 8400
    return config
