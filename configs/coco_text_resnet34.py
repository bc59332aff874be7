"""Zhou et al. 2017, Table 3: sentence-conditional attention on ResNet-34, with any preset."""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"coco_text_sentence:{preset}")
    config.encoder.name = "resnet34"
    return config
