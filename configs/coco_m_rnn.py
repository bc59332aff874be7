"""He et al. 2019, Table 4: Mao et al.'s m-RNN."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"captioning_baseline:{preset}")
    config.model.update(name="m_rnn", word_width=128, hidden=256)
    if preset != "small":
        config.encoder.output = "vector"
    return config
