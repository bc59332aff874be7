"""The bundled captioner `captions`: both papers' attention on SigLIP 2, with attribute words.

    cond-attention train --config=captions --config.data.path=COCO_PART \\
        --config.data.extra=FLICKR8K,COCO_PART --config.data.entities=BOXES

Its model card, docs/captions-model.md, has the data, the scores and the terms of use.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("coco_hybrid:small")
    config.encoder.update(name="siglip2", output="both")
    config.data.blanks = 256
    config.model.name = "attribute_captioner"
    config.model.update(dropout=0.45, lstm_dropout=0.15, copy_bonus=3.0)
    config.model.doubly_stochastic = 0.0  # The boxes supervise the attention instead.
    config.decode.update(length_power=1.0, repeats=False, english=True)
    config.decode.never_last = "a an the and of with at to in on is are his her its their"
    config.optimizer.learning_rate = 6e-3
    config.train.update(attention_loss=0.2, label_smoothing=0.1, calibrate=True)
    config.train.update(steps=5600, eval_every=400, checkpoint_every=400)
    return config
