"""Fine-tunes both parts of `text`, its locator and its reader, on your own whole images.

    cond-attention train --config=photo_reader --config.data.path=FOLDER

Each text in an image needs a box and a label. See docs/locating.md.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("reader")
    config.fallback = ""
    config.data.update(crop="none", height=32, width=128)
    config.locator.update(name="regions", boxes=True, share=0.3, height=320, width=320)
    return config
