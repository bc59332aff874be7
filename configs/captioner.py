"""The small conditional attention captioner, on your own images and captions.

    cond-attention train --config=captioner --config.data.path=FOLDER

docs/your-images.md describes the data that it takes.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("coco_cond:small")
    config.data.update(url="", split_url="", min_count=2, max_words=20)
    config.data.update(validation_share=0.1, test_share=0.1)
    config.encoder.name = "siglip2"
    config.train.eval_every = 100  # On a small data set, the validation score peaks early.
    return config
