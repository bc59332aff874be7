"""`cond-attention label`: opens a page for labelling a folder, and tunes a model as labels come."""

import contextlib
from argparse import Namespace
from pathlib import Path

import filelock

from cond_attention.cli.listening import listening, serve
from cond_attention.errors import InputError, needing_extra
from cond_attention.labelling.folder import STATE_FOLDER
from cond_attention.labelling.labeller import Labeller, Settings
from cond_attention.runtime.console import say
from cond_attention.storage.files import absolute
from cond_attention.storage.locks import file_lock


def run(args: Namespace) -> None:
    with needing_extra("serve"):
        from cond_attention.labelling.server import application, describe_round

    folder = absolute(args.folder)
    if not folder.is_dir():
        raise InputError(f"{args.folder} is not a folder; give a folder of images.")
    if (args.tune_every or 0) < 0:
        raise InputError(f"--tune-every is {args.tune_every}; give a number of labels, or 0.")
    workdir = absolute(args.workdir or Path("runs", f"{folder.name}_labelled"))
    model = str(absolute(args.model)) if Path(args.model, "config.json").exists() else args.model
    settings = Settings(model, workdir, args.regions, args.tune_every, args.overrides, args.imports)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(file_lock(folder / STATE_FOLDER / "lock", wait=False))
        except filelock.Timeout:
            raise InputError(
                f"Another `label` is open on {args.folder}; use its page, in any number of tabs."
            ) from None
        listener = stack.enter_context(listening(args))
        labeller = Labeller(folder, settings)
        try:
            with labeller.working():
                serve(application(labeller), listener, args, "to label the images")
        finally:
            say(
                f"Labels: {labeller.folder.table.path}, for {labeller.folder.num_labelled:,} images"
            )
            if labeller.learner.last_round:
                scores = describe_round(labeller.learner.last_round)
                say(f"Model: {labeller.learner.model}. {scores}")
