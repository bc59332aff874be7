"""Which of He et al.'s training settings keep their reader on its long first plateau?

    python -m experiments.checks.plateau SVHN_FOLDER [--config=svhn_weak_att2] [--steps=N] [SETTING ...]

Every run has the small network. A row changes one setting: of the paper's recipe to that of
`:small`, and the other way round. Only validation data is scored.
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

_NETWORK = [f"model.{key}" for key in ("widths", "depths", "pools", "first_stride", "attend")]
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


def _config(name: str, modern: Collection[str]) -> ConfigDict:
    config, small = cond_attention.get_config(name), cond_attention.get_config(f"{name}:small")
    keys = [*_NETWORK, "model.hidden", "data.validation_share"]
    keys += [key for setting in modern for key in _SETTINGS[setting]]
    config.update_from_flattened_dict({key: flatten(small)[key] for key in keys})
    return config


def _outcome(args: argparse.Namespace, modern: Collection[str]) -> str:
    """The last validation accuracy, and the last training loss."""
    config = _config(args.config, modern)
    config.data.path = args.data
    config.train.update(steps=args.steps, eval_every=500)
    run = absolute(args.workdir) / args.config / ("+".join(sorted(modern)) or "paper")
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

    rows = [("changed", "from the paper's recipe", "from today's"), ("---",) * 3]
    rows.append(("nothing", _outcome(args, ()), _outcome(args, differing)))
    for name in args.settings or sorted(differing):
        rows.append((name, _outcome(args, {name}), _outcome(args, differing - {name})))
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n")


if __name__ == "__main__":
    main()
