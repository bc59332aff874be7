"""Zhou et al. 2017, Table 5: NeuralTalk2, which is NIC with Zhou et al.'s training recipe."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"coco_td_glstm:{preset}")
    model = cond_attention.get_config(f"captioning_baseline:{preset}").model
    model.hidden = config.model.hidden
    config.model = model
    return config
