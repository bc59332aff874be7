"""Fine-tunes the bundled reader `text` on your own images. See docs/your-images.md.

    cond-attention train --config=reader --config.data.path=FOLDER

The image size and the number of steps are chosen from the data.
"""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config, text = map(cond_attention.get_config, ("reader_from_scratch", "text"))
    config.update(init_from="text", fallback="reader_from_scratch")
    config.data.update(no_text=True, keep_aspect=True)
    # This reader can read past its longest label, so it needs no overlong examples.
    config.augment.update(wear=0.5, overlong=0.0)
    config.model.update(text.model)
    # Two settings stop a few images from undoing the pretraining. Any batch norm statistics are
    # frozen, and the optimiser is SGD, whose steps shrink as the error does.
    config.model.fixed_norm = True
    config.optimizer.update(name="sgd", learning_rate=2e-2, weight_decay=0.0)
    config.train.update(steps=0, calibrate=True)
    # A short run validates only at its end. A few dozen validation images would often choose an
    # earlier checkpoint by chance, and that is worse on new images.
    config.train.eval_every = 2000
    return config
