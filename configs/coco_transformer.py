"""A small Transformer captioner on frozen features: a modern baseline that neither paper has."""

from ml_collections import ConfigDict

import cond_attention

NO_FAST_PRESET = True


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"captioning_base:{preset or 'fast'}")
    config.model.name = "transformer_captioner"
    config.model.dropout = 0.1
    config.encoder.name = "resnet50"
    if preset == "small":
        config.model.update(layers=2, heads=4)
        config.optimizer.learning_rate = 2e-3
    else:
        config.optimizer.learning_rate = 5e-4
    return config
