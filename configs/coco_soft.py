"""He et al. 2019, Table 4, and Zhou et al. 2017, Table 5: Xu et al.'s soft attention."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"captioning_baseline:{preset}")
    config.model.name = "soft_attention"
    if preset == "small":
        config.model.update(attention_width=64, project=True)
    else:
        config.model.hidden = 1800
        config.optimizer.learning_rate = 2e-4
    return config
