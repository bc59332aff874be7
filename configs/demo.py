"""The small att2 reader on synthetic house numbers. It needs no download.

    cond-attention train --config=demo

docs/results.md has our scores and run times.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("reading_base:small")
    config.data.rendered = 12_000
    config.model.positions = True
    config.train.update(steps=1200, eval_every=300, checkpoint_every=300)
    return config
