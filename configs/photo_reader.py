"""Finds a small text in a whole photo, and tunes `text` to read it: see docs/locating.md.

    cond-attention train --config=photo_reader --config.data.path=FOLDER

Each photo needs a box and a text.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("reader")
    config.fallback = ""
    config.data.update(crop="none", trim=4, no_text=False)
    config.augment.update(keep_whole=False, zoom=0.1)
    config.locator.update(name="supervised", boxes=True, share=0.7, height=192, width=256)
    config.train.steps = 6000
    return config
