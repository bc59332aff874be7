"""Zhou et al. 2017, Table 5: Jia et al.'s emb-gLSTM, with length-normalised beam search."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"captioning_baseline:{preset}")
    config.model.update(name="emb_glstm", hidden=256, word_width=256)
    config.decode.length_power = 1.0
    if preset != "small":
        config.encoder.output = "vector"
    return config
