"""A tiny conditional attention captioner, trained together with its encoder on synthetic scenes.

    cond-attention train --config=demo_captions

It needs no download.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("coco_cond:small")
    config.data.update(rendered=3600, height=64, width=64, max_words=8)
    config.encoder.update(name="tiny", weights="random")
    config.model.update(hidden=96, positions=True, dropout=0.0, lstm_dropout=0.0)
    config.model.doubly_stochastic = 0.0  # Most of a scene is background, which needs no attention.
    config.stages.stage1.encoder_rate = 1.0
    config.train.update(steps=1500, eval_every=500, checkpoint_every=500)
    return config
