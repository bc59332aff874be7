"""The encoder of `text` with a CTC head, as a baseline for its attention decoder.

See docs/text.md.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("text")
    config.model.name = "ctc_reader"
    config.locator.name = ""
    config.train.attention_loss = 0.0
    return config
