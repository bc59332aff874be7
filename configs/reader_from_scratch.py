"""The small att2 reader on your own images, trained from random weights.

    cond-attention train --config=reader_from_scratch --config.data.path=FOLDER

The config `reader` needs far fewer images. docs/results.md has our scores on synthetic data.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("reading_base:small")
    # These values are all chosen from the data.
    config.data.update(crop="auto", height=0, width=0, alphabet="", max_length=0)
    config.data.update(trim=0, validation_share=0.1)
    config.augment.update(keep_whole=True, rotate=3.0, overlong=0.1)
    config.model.update(positions=True, sweep=3.0)
    config.optimizer.weight_decay = 0.1
    config.train.update(steps=6000, batch_size=16)
    return config
