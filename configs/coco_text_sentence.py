"""Zhou et al. 2017, Table 1: sentence-conditional attention with tanh, on ResNet-34.

    cond-attention train --config=coco_text_sentence[:small|:fast] --config.data.path=COCO

The paper reports BLEU-4 30.6 and CIDEr 98.1. docs/results.md has our scores for `:small`, which we
trained on Flickr8k.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"captioning_base:{preset}")
    config.model.name = "guided_captioner"
    # The stages follow the paper's section 4.1. The first trains a gLSTM on the frozen CNN. The
    # second also fine-tunes the CNN, at a learning rate of 1e-5. The third freezes the CNN again,
    # and adds the text-conditional mask (td-gLSTM).
    config.stages.stage1.update(share=100.0, conditional=False)
    config.stages.stage2.update(share=150.0, conditional=False, encoder_rate=1e-5 / 4e-4)
    config.stages.stage3.update(share=150.0)
    if preset in ("small", "fast"):
        config.model.update(standardise=True, normalise=True)
        config.model.update(squash=False, lstm_dropout=0.1)
        # These presets train the mask from the first step.
        config.stages.stage1.share = config.stages.stage2.share = 0.0
    else:
        config.optimizer.update(learning_rate=4e-4, beta1=0.8, encoder_l2=1e-3, clip_value=0.1)
        config.train.update(steps=400_000, batch_size=16)
    if preset == "small":
        config.train.steps = 2250
    else:
        config.data.update(height=256, width=256, trim=16, max_words=16)
        config.encoder.update(name="resnet34", output="vector")
        config.decode.beam_size = 2
    if preset == "fast":
        config.train.epochs = 12.0
    return config
