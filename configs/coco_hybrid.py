"""Both kinds of attention: coco_cond, with a sentence-conditional mask on its attended features.

Zhou et al. name this combination as future work. docs/results.md has the validation CIDEr and the
attention scores of one short run of `:small`.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"coco_cond:{preset}")
    config.model.name = "hybrid_captioner"
    return config
