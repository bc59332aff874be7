"""The bundled model `text`: a locator and a reader of lines, both trained on synthetic images.

    python -m experiments.text_corpus CORPUS
    cond-attention train --config=text --config.data.corpus=CORPUS --config.data.path=IIIT5K

The real images are used only for evaluation. The model card is docs/text.md.
"""

from ml_collections import ConfigDict

import cond_attention
from cond_attention.reading.alphabet import ALPHABET, UNKNOWN

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("reading_base:small")
    config.data.update(crop="none", height=32, width=128, keep_aspect=True, trim=0)
    config.data.update(alphabet=ALPHABET + UNKNOWN, max_length=100, no_text=True, try_widths=True)
    config.augment.update(zoom=0.0, rotate=0.0, shear=0.1, wear=0.25)
    config.model.update(widths=(32, 64, 128, 240), depths=(2, 2, 2, 1), pools=(2, 2, 2, 1))
    config.model.update(column_pools=1, layer_norm=True, attend=("conv4_1",), mixers=4, reach=16)
    config.model.update(hidden=192, any_size=True, context=True, stops=True, onward=True, ctc=1.0)
    config.model.spelling = 5.0
    config.locator.update(name="regions", share=19 / 33, height=384, width=384)
    config.optimizer.update(name="muon", schedule="trapezoid", learning_rate=2e-3, weight_decay=0.1)
    config.train.update(steps=33_000, batch_size=256, echo=2, attention_loss=0.3, calibrate=True)
    config.train.update(loss_knee=8.0, eval_every=5000, checkpoint_every=1000)
    return config
