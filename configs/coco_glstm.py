"""Zhou et al. 2017, eq. 1: the gLSTM, whose guidance is the unmasked image at every step.

It has coco_text_sentence's stages and steps, so it is the control for text-conditional attention.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"coco_text_sentence:{preset}")
    config.model.conditional = False
    return config
