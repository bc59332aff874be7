"""Reads your own images: see docs/your-images.md.

    cond-attention train --config=reader --config.data.path=FOLDER

Our scores and run times: docs/results.md.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("reader_from_scratch")
    config.data.no_text = True
    return config
