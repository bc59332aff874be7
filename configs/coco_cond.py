"""He et al. 2019, Table 4: conditional attention on VGG-16, fine-tuned from the first step.

    python -m experiments.main --config=configs/coco_cond.py[:small|:fast] --config.data.path=COCO

The paper reports BLEU-4 30.3 and CIDEr 89.5. docs/results.md has our scores for `:small`, which we
trained on Flickr8k.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"captioning_base:{preset}")
    if preset in ("small", "fast"):
        config.model.update(project=True, scaled=True, lstm_dropout=0.1)
        config.model.update(normalise=True, feed_word=True, head_ratio=1)
    else:
        config.stages.stage1.encoder_rate = 1.0
        config.optimizer.update(epsilon=1e-6, l2=1e-4, clip_norm=5.0)
    return config
