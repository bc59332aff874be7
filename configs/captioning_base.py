"""Defines the captioning task's keys, which docs/configs.md explains. Every captioner starts here.

`:small` has a frozen ResNet-50, so the small captioners can share its cached features.
`:fast` has the paper's sizes and encoder, but trains as `:small` does, with the encoder frozen.

If a stored model's config lacks a key, it gets the value that this file gives with no preset,
unless storage/migration.py lists another.
"""

from ml_collections import ConfigDict


def get_config(preset: str = "") -> ConfigDict:
    config = ConfigDict({"task": "captioning", "seed": 0, "init_from": "", "dtype": "auto"})
    config.parallelism = "shard_map"
    config.data = {
        "path": "",
        "url": "http://images.cocodataset.org/zips",
        "split_url": "https://cs.stanford.edu/people/karpathy/deepimagesent",
        "download": False,
        "rendered": 0,
        "skip_bad": False,
        "encoding": "",
        "columns": "",
        "split_by": "auto",
        "validation_share": 0.05,
        "test_share": 0.05,
        "height": 224,
        "width": 224,
        "trim": 0,
        "min_count": 6,
        "max_words": 20,
        "tokens": "auto",
        "entities": "",
        "extra": (),
        "blanks": 0,
        "attributes": "everyday",
    }
    config.encoder = {"name": "vgg16", "weights": "", "output": "map"}
    config.encoder.update(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))  # ImageNet's.
    config.model = {"name": "conditional_captioner", "calibration": ()}  # A model adds its keys.
    config.decode = {"beam_size": 3, "length_power": 0.0, "suppress_unk": False, "never_last": ""}
    config.decode.update(repeats=True, english=False)
    config.optimizer = {
        "learning_rate": 1e-4,
        "base_batch_size": 0,
        "schedule": "constant",
        "beta1": 0.9,
        "epsilon": 1e-8,
        "l2": 0.0,
        "encoder_l2": 0.0,
        "weight_decay": 0.0,
        "clip_norm": 0.0,
        "clip_value": 0.0,
    }
    config.stages = {
        f"stage{number}": {
            "share": float(number == 1),
            "rate": 1.0,
            "encoder_rate": 0.0,
            "conditional": True,
            "objective": "cross_entropy",
        }
        for number in (1, 2, 3, 4)
    }
    config.stages.stage4.update(objective="self_critical", rate=0.1)
    config.train = {
        "steps": 340_000,
        "epochs": 0.0,
        "batch_size": 32,
        "captions_per_image": 5,
        "samples": 5,
        "label_smoothing": 0.0,
        "attention_loss": 0.0,
        "calibrate": False,
        "log_every": 100,
        "eval_every": 2500,
        "checkpoint_every": 1000,
        "steps_per_call": 0,
        "profile_calls": 0,
    }
    if preset in ("small", "fast"):
        config.model.dropout = 0.3
        config.decode.suppress_unk = True
        config.optimizer.update(schedule="one_cycle", weight_decay=0.1, clip_norm=2.0)
    if preset == "small":
        config.data.update(min_count=5, max_words=16)
        config.encoder.name = "resnet50"
        config.model.hidden = 256
        config.optimizer.learning_rate = 3e-3
        config.train.update(steps=1500, log_every=50, eval_every=250, checkpoint_every=250)
    if preset == "fast":
        config.optimizer.update(learning_rate=1e-3, base_batch_size=32)
        config.train.update(steps=0, epochs=8.0)
    return config
