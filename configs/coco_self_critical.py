"""coco_cond, and then self-critical training on CIDEr-D.

Any captioner can add that stage: see docs/captions.md. Our scores: docs/results.md.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"coco_cond:{preset}")
    config.stages.stage4.share = 1.0
    config.train.steps *= 2
    config.train.epochs *= 2
    return config
