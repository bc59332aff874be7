"""`cond-attention train`: trains a model, or resumes its training."""

from argparse import Namespace
from pathlib import Path

from cond_attention.settings.loading import split_preset
from cond_attention.settings.overrides import override
from cond_attention.tasks import get_config
from cond_attention.training import train


def run(args: Namespace) -> None:
    config = get_config(args.config)
    override(config, args.overrides)
    name, preset = split_preset(args.config)
    default_name = "_".join(filter(None, [Path(name).stem, preset]))
    train(config, args.workdir or Path("runs", default_name))
