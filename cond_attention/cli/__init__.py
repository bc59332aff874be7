"""The `cond-attention` command. Each subcommand is the `run` function of the module of its name."""

import importlib
import io
import logging
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from cond_attention.cli.arguments import parse
from cond_attention.errors import InputError
from cond_attention.runtime.process import (
    check_data_libraries,
    drop_damaged_cache_entry,
    garbage_collection_paused,
    tune_for_jax,
)
from cond_attention.settings.user_code import import_user_code


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the subcommand that the arguments name, and returns the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may be unable to encode a label.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.filterwarnings("default", module="cond_attention")
            # These libraries warn about sizes that we check ourselves, and about unused metadata.
            warnings.filterwarnings("ignore", module="PIL|openpyxl")
            with garbage_collection_paused():
                _start(args)
                command = importlib.import_module(f"{__name__}.{args.command}")
            return command.run(args) or 0
    except BrokenPipeError:  # The output's reader has quit, as in `predict ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print("Error:", *str(error).splitlines(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Prints a warning, unless it is about a damaged compilation cache entry, which is deleted."""
    if not drop_damaged_cache_entry(str(message)):
        print("Warning:", message, file=sys.stderr)


def _start(args: Namespace) -> None:
    """Sets up logging and JAX, joins any other hosts, and imports the user's code."""
    # tfds and Orbax log advice that is meant for developers, not for our users.
    logging.getLogger("absl").setLevel(logging.ERROR)
    # On a GPU, XLA logs a complaint for each kernel that it times. Real failures are raised.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if args.command in ("data", "eval", "propose", "report", "train"):
        check_data_libraries()
    if args.command != "score":
        tune_for_jax()
    if "coordinator" in args:
        from cond_attention.runtime import hosts

        hosts.join(args.coordinator, args.num_processes, args.process_id, args.detect_cluster)
    for name in args.imports:
        import_user_code(name)
