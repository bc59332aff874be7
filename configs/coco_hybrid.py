"""Both attentions in one captioner: coco_cond, with a sentence-conditional mask on its glimpses.

Zhou et al. name this as future work. Our scores and run times: docs/results.md.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"coco_cond:{preset}")
    config.model.name = "hybrid_captioner"
    return config
