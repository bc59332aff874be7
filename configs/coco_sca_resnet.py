"""He et al. 2019, Table 4: SCA-CNN on ResNet, in its one-layer form."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"captioning_baseline:{preset}")
    config.model.name = "sca_cnn"
    if preset == "small":
        config.model.update(attention_width=32, project=True)
    else:
        config.encoder.name = "resnet152"
        config.model.update(hidden=1000, word_width=100)
    return config
