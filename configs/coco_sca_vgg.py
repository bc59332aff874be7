"""He et al. 2019, Table 4: SCA-CNN on VGG-16, in its one-layer form.

`:small` uses VGG-16 too, instead of that preset's usual ResNet-50.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"coco_sca_resnet:{preset}")
    config.encoder.name = "vgg16"
    return config
