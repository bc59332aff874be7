"""The bundled reader `house-numbers`: a locator trained on boxes, followed by a small att2 reader.

    cond-attention train --config=house_numbers --config.data.path=SVHN

Its model card, docs/house-numbers.md, has the data, the scores and the terms of use.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("svhn_att2:small")
    # Real house numbers seldom have four or five digits, so synthetic ones are added.
    config.data.update(crop="none", extra_rendered=5000)
    config.model.positions = True
    config.locator.update(name="supervised", boxes=True, share=0.3, height=64, width=128)
    config.optimizer.weight_decay = 0.1
    config.train.update(steps=16_000, eval_every=4000, checkpoint_every=1000, calibrate=True)
    return config
