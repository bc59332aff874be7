"""The config that the baseline captioners start from: the NIC model, with a frozen encoder."""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"captioning_base:{preset}")
    config.model.update(name="nic", lstm_dropout=0.0)
    if preset == "small":
        config.model.update(word_width=256, standardise=True, normalise=True, lstm_dropout=0.1)
    else:
        config.optimizer.update(learning_rate=4e-4, clip_norm=5.0)
    return config
