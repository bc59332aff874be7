"""The `cond-attention` command: its arguments, and how its errors reach the user."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from cond_attention import __version__
from cond_attention.errors import InputError

_MODEL = "a workdir (its best checkpoint), an exported folder, or house-numbers"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="cond-attention",
        description="Read a sequence out of an image, and show where the model looked.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, epilog: str = "") -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )

    train = command(
        "train",
        "Prepare the data, train or resume, score the best checkpoint and draw its attention.",
        "--config.KEY=VALUE sets any config key, such as --config.data.path=FOLDER.",
    )
    train.add_argument(
        "--config",
        required=True,
        metavar="NAME_OR_FILE[:small|:fast]",
        help="such as demo or reader",
    )
    train.add_argument("--workdir", metavar="DIR", help="default: runs/NAME")

    evaluate = command("eval", "Score a model on a whole split.")
    evaluate.add_argument("model", metavar="MODEL", help=_MODEL)
    evaluate.add_argument("--data", metavar="PATH", help="default: the model's own data set")
    evaluate.add_argument("--split", default="test", help="train, validation or test (default)")
    evaluate.add_argument("--results", metavar="FILE", help="write every prediction here, as JSON")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")

    for shared in (train, evaluate):
        cluster = shared.add_argument_group("several hosts", "Run the same command on each.")
        cluster.add_argument("--coordinator", metavar="HOST:PORT", help="process 0's address")
        cluster.add_argument("--num-processes", type=int, metavar="N")
        cluster.add_argument("--process-id", type=int, metavar="I", help="from 0")
        cluster.add_argument(
            "--detect-cluster", action="store_true", help="find those from Slurm or a TPU pod"
        )

    predict = command("predict", "Read or caption images.")
    predict.add_argument("model", metavar="MODEL", help=_MODEL)
    predict.add_argument("images", metavar="IMAGE_OR_FOLDER", nargs="+")
    predict.add_argument("--attention", metavar="DIR", help="draw each image's attention here")
    predict.add_argument("--json", action="store_true", help="print one JSON object an image")

    predict.add_argument("--coco", metavar="FILE", help="also write COCO results, with any boxes")
    for decoding in (evaluate, predict):
        decoding.add_argument("--beam-size", type=int, metavar="N", help="for a captioner")

    score = command("score", "Score a COCO results file from any model.")
    score.add_argument("results", metavar="RESULTS.json")
    score.add_argument("references", metavar="REFERENCES.json", help="COCO's annotation format")
    score.add_argument("--json", action="store_true", help="print one JSON object")

    neighbours = command("neighbours", "Print the words with the nearest text-conditional masks.")
    neighbours.add_argument("model", metavar="MODEL", help=_MODEL)
    neighbours.add_argument("words", metavar="WORD", nargs="+")

    export = command("export", "Write a model's weights, config and vocabulary to a new folder.")
    export.add_argument("model", metavar="MODEL", help=_MODEL)
    export.add_argument("out_dir", metavar="OUT_DIR")

    report = command("report", "Write one HTML file with a model's curves, scores and attention.")
    report.add_argument("model", metavar="MODEL", help=_MODEL)
    report.add_argument("--data", metavar="PATH", help="default: the model's own data set")
    report.add_argument("--split", default="test", help="train, validation or test (default)")
    report.add_argument("--out", metavar="FILE", help="default: report.html in a workdir, or here")

    tables = command(
        "tables",
        "Train the missing rows of a paper's table, and write it as Markdown, CSV and a chart.",
        "--config.KEY=VALUE sets a config key in every row.",
    )
    tables.add_argument("name", metavar="NAME", nargs="?", help="such as he_table2")
    tables.add_argument(
        "--scale", choices=["small", "full"], default="small", help="default: small"
    )
    tables.add_argument("--data", metavar="PATH", help="SVHN, or COCO or Flickr8k")
    tables.add_argument("--workdir", metavar="DIR", default="runs/tables", help="for all tables")
    tables.add_argument("--rows", metavar="A,B", default="", help="names or configs; default: all")
    tables.add_argument("--seeds", type=int, metavar="N", default=1, help="runs for each row")
    tables.add_argument("--dry-run", action="store_true", help="print steps, disk and time instead")
    tables.add_argument("--list", action="store_true", help="print the tables' rows and configs")
    tables.add_argument("--json", action="store_true", help="with --list: as one JSON object")
    return parser


def _split_overrides(argv: Sequence[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Takes out `--config.KEY=VALUE` and `--config.KEY VALUE`. A bare key means True."""
    words, rest, overrides = list(argv), [], []
    while words:
        word = words.pop(0)
        if word.startswith("--config.") and argv[0] in ("train", "tables"):
            key, equals, value = word.removeprefix("--config.").partition("=")
            if not equals:
                value = words.pop(0) if words and not words[0].startswith("--") else "True"
            overrides.append((key, value))
        else:
            rest.append(word)
    return rest, overrides


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name or label may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        rest, overrides = _split_overrides(sys.argv[1:] if argv is None else argv)
        args = _parser().parse_args(rest, argparse.Namespace(overrides=overrides))
        logging.getLogger("absl").setLevel(logging.ERROR)  # Advice from tfds and Orbax to us.
        # On a GPU, XLA logs a complaint for each kernel that it times. Real failures are raised.
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

        from cond_attention.commands import COMMANDS  # Spares --help the import of JAX.

        return COMMANDS[args.command](args)
    except BrokenPipeError:  # As in `predict ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print("Error:", *str(error).splitlines(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
