"""Finds which of He et al.'s training settings keep their reader on its long initial loss plateau.

    python -m experiments.checks.plateau SVHN_FOLDER [--config=NAME] [--steps=N] [SETTING ...]

Every run uses the small network. Each row of the table changes one setting: first in the paper's
recipe, to its value in `:small`, and then the other way round. Only validation data is scored.
"""

import argparse
from collections.abc import Collection
from pathlib import Path

from ml_collections import ConfigDict

import cond_attention
from cond_attention.engine.run import fit
from cond_attention.runtime.process import tune_for_jax
from cond_attention.settings.config import flatten
from cond_attention.storage.files import absolute
from cond_attention.storage.metric_log import read_log
from cond_attention.storage.workdir import Workdir
from cond_attention.tasks import task_for_run

_NETWORK_KEYS = [f"model.{key}" for key in ("widths", "depths", "pools", "first_stride", "attend")]
# The config keys that make up each setting.
_SETTINGS = {
    "rate": ["optimizer.learning_rate", "optimizer.schedule"],
    "cnn_dropout": ["model.cnn_dropout"],
    "decoder_dropout": ["model.decoder_dropout"],
    "scaled": ["model.scaled"],
    "decay": ["optimizer.l2", "optimizer.weight_decay", "optimizer.clip_norm"],
    "augment": ["augment.zoom", "augment.rotate", "augment.shear", "augment.colours"],
    "norm_momentum": ["model.norm_momentum"],
    "input": ["data.height", "data.width", "data.trim", "augment.keep_whole"],
    "positions": ["model.positions"],
}


def _config(name: str, from_small: Collection[str]) -> ConfigDict:
    """Returns the paper's recipe with the small network, and `:small`'s values of `from_small`."""
    config = cond_attention.get_config(name)
    small = cond_attention.get_config(f"{name}:small")
    keys = [*_NETWORK_KEYS, "model.hidden", "data.validation_share"]
    keys += [key for setting in from_small for key in _SETTINGS[setting]]
    config.update_from_flattened_dict({key: flatten(small)[key] for key in keys})
    return config


def _train_and_report(args: argparse.Namespace, from_small: Collection[str]) -> str:
    """Trains one variant, and returns its last validation accuracy and training loss as text."""
    config = _config(args.config, from_small)
    config.data.path = args.data
    config.train.update(steps=args.steps, eval_every=500)
    run = absolute(args.workdir) / args.config / ("+".join(sorted(from_small)) or "paper")
    workdir = Workdir(run)
    task = task_for_run(config, workdir)
    with workdir.locked():
        fit(task, workdir)
    last: dict[str, float] = {}
    for row in read_log(run):
        last |= row
    return f"{last['validation/sequence_accuracy']:.1%}, {last['loss']:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m experiments.checks.plateau", description=__doc__
    )
    parser.add_argument("data", metavar="SVHN_FOLDER")
    parser.add_argument("settings", nargs="*", metavar="SETTING", help=", ".join(_SETTINGS))
    parser.add_argument("--config", default="svhn_att2")
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--workdir", type=Path, default="runs/plateau")
    args = parser.parse_intermixed_args()
    paper = _config(args.config, ())
    differing = {name for name in _SETTINGS if _config(args.config, {name}) != paper}
    if unknown := set(args.settings) - differing:
        parser.error(f"the recipes do not differ in {min(unknown)!r}")
    tune_for_jax()

    header = (
        "setting changed",
        "starting from the paper's recipe",
        "starting from `:small`'s recipe",
    )
    rows = [header, ("---",) * 3]
    rows.append(("None", _train_and_report(args, ()), _train_and_report(args, differing)))
    for name in args.settings or sorted(differing):
        rows.append(
            (name, _train_and_report(args, {name}), _train_and_report(args, differing - {name}))
        )
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n")


if __name__ == "__main__":
    main()
