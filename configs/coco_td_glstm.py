"""Zhou et al. 2017, Table 5: sentence-conditional attention on VGG-16.

With `:small` the encoder is ResNet-50 instead, as in the table's other rows.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"coco_text_sentence:{preset}")
    if preset != "small":
        config.encoder.name = "vgg16"
        config.model.rectify = True
    return config
