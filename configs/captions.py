"""The bundled captioner `captions`: He et al.'s model on SigLIP 2, with supervised attention.

    cond-attention train --config=captions --config.data.path=FLICKR8K --config.data.entities=BOXES

Its model card, docs/captions-model.md, has the data, the scores and the terms of use.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("coco_cond:small")
    config.encoder.name = "siglip2"
    config.model.update(dropout=0.45, lstm_dropout=0.15)
    config.model.doubly_stochastic = 0.0  # The boxes supervise the attention instead.
    config.decode.length_power = 1.0
    config.decode.never_last = "a an the and of with at to in on is are his her its their"
    config.optimizer.learning_rate = 6e-3
    config.stages.stage4.share = 1.0
    config.train.update(attention_loss=0.2, label_smoothing=0.1)
    config.train.update(steps=4800, eval_every=400, checkpoint_every=400)
    return config
