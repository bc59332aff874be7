"""The bundled captioner `captions`: He et al.'s on SigLIP 2, with supervised attention.

    cond-attention train --config=captions --config.data.path=FLICKR8K --config.data.entities=BOXES

Its model card, docs/captions-model.md, has the data, the scores and the terms.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("coco_cond:small")
    config.encoder.name = "siglip2"
    config.model.update(doubly_stochastic=0.0, scaled=False)  # The boxes say where to look.
    config.optimizer.learning_rate = 6e-3
    config.stages.stage4.update(share=1.0, rate=0.06)
    config.train.update(steps=3000, attention_loss=0.3)
    return config
