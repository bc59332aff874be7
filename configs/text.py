"""The bundled reader `text`, which trains on synthetic text that is rendered during training.

    python -m experiments.text_corpus CORPUS
    cond-attention train --config=text --config.data.corpus=CORPUS --config.data.path=IIIT5K

The real images are used only for evaluation. The model card is docs/text.md.
"""

import string

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config("reading_base:small")
    alphabet = string.digits + string.ascii_letters + string.punctuation + " "
    config.data.update(crop="none", height=32, width=128, trim=0)
    config.data.update(alphabet=alphabet, max_length=25, no_text=True)
    config.augment.update(zoom=0.0, rotate=0.0, shear=0.0, colours=False)
    config.model.update(widths=(32, 64, 128, 192), depths=(2, 2, 2, 1), pools=(2, 2, 2, 1))
    config.model.update(column_pools=1, attend=("conv4_1",), hidden=128, positions=True)
    config.model.update(mixers=2, any_size=True, context=True, stops=True, onward=True, ctc=1.0)
    config.model.spelling = 5.0
    config.optimizer.update(name="muon", schedule="trapezoid", learning_rate=3e-3)
    config.train.update(steps=12_500, batch_size=128, attention_loss=0.3, calibrate=True)
    config.train.update(loss_knee=8.0, eval_every=1000, checkpoint_every=250)
    return config
