"""The captioner coco_cond, followed by as many steps of self-critical training on CIDEr-D.

Any captioner can add that stage, as docs/captions.md explains. We report no score for this config.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"coco_cond:{preset}")
    config.stages.stage4.share = 1.0
    config.train.steps *= 2
    config.train.epochs *= 2
    return config
