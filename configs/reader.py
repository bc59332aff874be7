"""Tunes the bundled reader `text` on your own images: see docs/your-images.md.

    cond-attention train --config=reader --config.data.path=FOLDER

The input's size and the number of steps follow from the data.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config, text = map(cond_attention.get_config, ("reader_from_scratch", "text"))
    config.update(init_from="text", fallback="reader_from_scratch")
    config.data.no_text = True
    config.augment.update(wear=0.5, overlong=0.0)  # It reads on past its longest label.
    config.model.update(text.model)
    # So that a few images do not undo what it knows: SGD's steps shrink with the error.
    config.model.fixed_norm = True
    config.optimizer.update(name="sgd", learning_rate=2e-2, weight_decay=0.0)
    config.train.update(steps=0, calibrate=True)
    return config
