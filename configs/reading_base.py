"""Defines the reading task's keys, which docs/configs.md explains. Every reader starts here.

The values are those of He et al. 2019's model att2 (section 4.1), or of the authors' code where the
paper gives none. `:small` is the same model, sized and tuned for two CPU cores. `:fast` is for an
accelerator: it has the paper's size, but trains as `:small` does.

If a stored model's config lacks a key, it gets the value that this file gives with no preset,
unless storage/migration.py lists another.
"""

from ml_collections import ConfigDict


def get_config(preset: str = "") -> ConfigDict:
    config = ConfigDict({"task": "reading", "seed": 0, "init_from": "", "dtype": "auto"})
    config.update(parallelism="shard_map", fallback="")
    config.data = {
        "path": "",
        "url": "",
        "download": False,
        "rendered": 0,
        "extra_rendered": 0,
        "corpus": "",
        "no_text": False,
        "skip_bad": False,
        "encoding": "",
        "columns": "",
        "label_pattern": "",
        "split_by": "auto",
        "validation_share": 0.1,
        "test_share": 0.1,
        "crop": "box",
        "height": 64,
        "width": 64,
        "keep_aspect": False,
        "try_widths": False,
        "trim": 5,
        "alphabet": "0123456789",
        "max_length": 5,
        "direction": "auto",
    }
    config.augment = {
        "zoom": 0.0,
        "rotate": 0.0,
        "shear": 0.0,
        "keep_whole": False,
        "colours": False,
        "wear": 0.0,
        "overlong": 0.0,
    }
    # The model adds its own keys.
    config.model = {"name": "conditional_reader", "temperature": 1.0, "spelling": 0.0}
    config.locator = {"boxes": False, "name": "", "share": 0.5, "height": 40, "width": 128}
    config.locator.single = False
    config.optimizer = {
        "name": "adam",
        "learning_rate": 1e-4,
        "base_batch_size": 0,
        "schedule": "constant",
        "beta1": 0.9,
        "epsilon": 1e-8,
        "l2": 1e-4,
        "weight_decay": 0.0,
        "clip_norm": 0.0,
        "clip_value": 0.0,
    }
    config.train = {
        "steps": 300_000,
        "epochs": 0.0,
        "batch_size": 32,
        "log_every": 100,
        "eval_every": 5000,
        "checkpoint_every": 1000,
        "steps_per_call": 0,
        "profile_calls": 0,
        "calibrate": False,
        "attention_loss": 0.0,
        "loss_knee": 0.0,
        "echo": 1,
    }
    if preset in ("small", "fast"):
        config.augment.update(zoom=0.15, rotate=8.0, shear=0.2, colours=True)
        config.model.update(scaled=True, cnn_dropout=0.0, decoder_dropout=0.0, norm_momentum=0.9)
        config.optimizer.update(schedule="one_cycle", l2=0.0, clip_norm=2.0)
    if preset == "small":
        config.data.validation_share = 0.05
        config.model.update(
            widths=(32, 64, 128, 128),
            depths=(2, 2, 2, 1),
            pools=(2, 2, 2, 2),
            first_stride=2,
            attend=("conv2_2", "conv3_2"),
            hidden=128,
        )
        config.optimizer.update(learning_rate=3e-3, weight_decay=0.05)
        config.train.update(steps=5500, log_every=50, eval_every=500, checkpoint_every=500)
    if preset == "fast":
        config.optimizer.update(learning_rate=1e-3, base_batch_size=96, weight_decay=0.1)
        config.train.update(steps=0, epochs=32.0, batch_size=96, eval_every=1000)
    return config
