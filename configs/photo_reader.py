"""Trains a box finder for a small text in a whole photo, and fine-tunes `text` to read the crop.

    cond-attention train --config=photo_reader --config.data.path=FOLDER

Each photo needs a box and a text. See docs/locating.md.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("reader")
    config.fallback = ""
    config.data.update(crop="none", trim=4, no_text=False)
    config.augment.update(keep_whole=False, zoom=0.1, wear=1.0)
    config.model.fixed_norm = False
    # The box finder starts from random weights, so the fine-tuning optimiser is replaced.
    config.optimizer.update(name="muon", learning_rate=3e-3, weight_decay=0.1)
    config.locator.update(name="supervised", boxes=True, share=0.7, height=192, width=256)
    config.train.steps = 5000
    return config
