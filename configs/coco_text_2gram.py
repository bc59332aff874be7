"""Zhou et al. 2017, Table 1: 2-gram word-conditional attention.

The paper reports BLEU-4 30.2 and CIDEr 97.3. See coco_text_sentence.py for the command.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"coco_text_sentence:{preset}")
    config.model.ngram = 2
    return config
