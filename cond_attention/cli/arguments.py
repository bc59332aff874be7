"""Defines the arguments of every command. It imports nothing slow, so `--help` is quick."""

import argparse
import itertools
from argparse import Namespace
from collections.abc import Sequence
from typing import Any, NoReturn

from cond_attention import __version__
from cond_attention.errors import InputError

_MODEL_HELP = (
    "a workdir (its best checkpoint), an exported folder, hf://OWNER/NAME[@REVISION], "
    "or text, house-numbers or captions"
)
_DATA_KEYS_HELP = (
    "--config.data.encoding=NAME and --config.data.columns=FILE,TEXT say how to read a table."
)


class _Parser(argparse.ArgumentParser):
    """A parser that raises `InputError` instead of printing the usage and exiting."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help.")


def _parser() -> tuple[argparse.ArgumentParser, dict[str, Any]]:
    """Returns the main parser, and each subcommand's parser by name."""
    parser = _Parser(
        prog="cond-attention",
        description="Read a sequence out of an image, and show where the model looked.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, epilog: str = "") -> argparse.ArgumentParser:
        """Adds a subcommand with the `--import` flag, which every subcommand takes."""
        subparser = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        subparser.add_argument(
            "--import",
            action="append",
            dest="imports",
            default=[],
            metavar="FILE_OR_MODULE",
            help="import this first, to register your own models or encoders",
        )
        return subparser

    def model_command(name: str, summary: str, epilog: str = "") -> argparse.ArgumentParser:
        """Adds a subcommand that takes a MODEL."""
        subparser = command(name, summary, epilog)
        subparser.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
        return subparser

    def split_command(name: str, summary: str) -> argparse.ArgumentParser:
        """Adds a subcommand that runs a MODEL on one split of a data set."""
        subparser = model_command(name, summary, _DATA_KEYS_HELP)
        subparser.add_argument("--data", metavar="PATH", help="default: the model's own data set")
        subparser.add_argument(
            "--split", default="test", help="train, validation or test (default)"
        )
        return subparser

    data = command(
        "data", "Summarise a data set as it is read, and list any problems.", _DATA_KEYS_HELP
    )
    data.add_argument("path", metavar="PATH", help="a folder, or a table of labels")
    data.add_argument("--config", metavar="NAME_OR_FILE", help="default: reader or captioner")
    data.add_argument("--sheet", metavar="FILE", help="draw some images and labels as .png or .jpg")
    data.add_argument("--json", action="store_true", help="print one JSON object")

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

    evaluate = split_command("eval", "Score a model on a whole split.")
    evaluate.add_argument("--results", metavar="FILE", help="write every prediction here, as JSON")
    evaluate.add_argument(
        "--entities", metavar="PATH", help="score a captioner's attention on Flickr30k Entities"
    )
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")

    for multi_host_command in (train, evaluate):
        cluster = multi_host_command.add_argument_group(
            "several hosts", "Run the same command on each."
        )
        cluster.add_argument("--coordinator", metavar="HOST:PORT", help="process 0's address")
        cluster.add_argument("--num-processes", type=int, metavar="N")
        cluster.add_argument("--process-id", type=int, metavar="I", help="from 0")
        cluster.add_argument("--detect-cluster", action="store_true", help="ask Slurm or a TPU pod")

    predict = model_command("predict", "Read or caption images.")
    predict.add_argument("images", metavar="IMAGE_OR_FOLDER", nargs="+")
    predict.add_argument("--attention", metavar="DIR", help="draw each image's attention here")
    predict.add_argument(
        "--compare",
        action="append",
        default=[],
        metavar="MODEL",
        help="also run this model, and draw its attention in the same picture; may be repeated",
    )
    predict.add_argument("--json", action="store_true", help="print one JSON object an image")
    predict.add_argument("--top", type=int, metavar="N", help="the N best texts of each image")
    predict.add_argument(
        "--diverse", action="store_true", help="make captions differ by several words"
    )
    predict.add_argument("--prefix", metavar="WORDS", default="", help="start captions with these")
    predict.add_argument(
        "--min-confidence",
        type=float,
        default=0.0,
        metavar="P",
        help="mark answers with a lower confidence as rejected",
    )
    predict.add_argument("--coco", metavar="FILE", help="also write COCO results, with any boxes")
    for decoding_command in (evaluate, predict):
        decoding_command.add_argument(
            "--dtype", choices=("float32", "bfloat16"), help="default: the model's own precision"
        )
        decoding_command.add_argument("--beam-size", type=int, metavar="N", help="for a captioner")
        decoding_command.add_argument(
            "--pattern", metavar="REGEX", help="a reader's texts must match it"
        )
        decoding_command.add_argument(
            "--lexicon", metavar="FILE", help="a reader's texts must be lines of this file"
        )

    score = command("score", "Score a COCO results file from any model.")
    score.add_argument("results", metavar="RESULTS.json")
    score.add_argument("references", metavar="REFERENCES.json", help="COCO's annotation format")
    score.add_argument("--json", action="store_true", help="print one JSON object")

    neighbours = model_command(
        "neighbours", "Print the words with the nearest text-conditional masks."
    )
    neighbours.add_argument("words", metavar="WORD", nargs="+")

    propose = model_command(
        "propose", "Write captions to train on, for photos that have only a tag or nothing."
    )
    propose.add_argument("photos", metavar="FOLDER")
    propose.add_argument("--out", required=True, metavar="FILE.csv", help="a new table")
    propose.add_argument(
        "--tags", action="store_true", help="name each photo's label, or else its subfolder"
    )
    propose.add_argument(
        "--sentences", metavar="FILE", help="also pair each photo with lines of this file"
    )

    export = model_command(
        "export", "Write a model's weights, config and card to a new folder, or one ONNX file."
    )
    export.add_argument("out_dir", metavar="OUT_DIR")
    export.add_argument(
        "--compact",
        action="store_true",
        help="store 16-bit weights, and leave out an encoder that the model hub has",
    )

    export.add_argument("--format", choices=["safetensors", "onnx"], default="safetensors")

    serve = model_command("serve", "Open a page to try a model, and answer POST /predict.")

    label = command(
        "label",
        "Open a page to label a folder of images, and tune a model on the labels as they come.",
        "--config.KEY=VALUE sets a key of the config that is tuned.",
    )
    label.add_argument("folder", metavar="FOLDER", help="the labels go to its labels.csv")
    label.add_argument("--model", default="text", help="the model to start from; default: text")
    label.add_argument("--workdir", metavar="DIR", help="default: runs/FOLDER_labelled")
    label.add_argument(
        "--regions",
        action=argparse.BooleanOptionalAction,
        help="give each text a box, as in photos and pages; default: by the images' sizes",
    )
    label.add_argument(
        "--tune-every", type=int, metavar="N", help="tune after every N new labels; 0 is never"
    )
    for server in (serve, label):
        server.add_argument("--host", default="127.0.0.1", help="default: this machine alone")
        server.add_argument(
            "--port", type=int, default=8000, metavar="N", help="0 takes a free one"
        )
        server.add_argument(
            "--allow-host",
            action="append",
            default=[],
            metavar="NAME",
            help="also accept requests to this host name, and from web pages on it",
        )

    report = split_command(
        "report", "Write one HTML file with a model's curves, scores and attention."
    )
    report.add_argument("--out", metavar="FILE", help="default: report.html in a workdir, or here")

    benchmark = command("benchmark", "Time training, encoding and decoding on this machine.")
    benchmark.add_argument("cases", metavar="CASE", nargs="*", help="such as svhn_train")

    tables = command(
        "tables",
        "Train the missing rows of a paper's table, and write it as Markdown, CSV and a chart.",
        "--config.KEY=VALUE sets a config key in every row that has it.",
    )
    tables.add_argument("name", metavar="NAME_OR_FILE", nargs="?", help="such as he_table2")
    tables.add_argument("--scale", choices=["small", "full"], default="small", help="default small")
    tables.add_argument("--data", metavar="PATH", help="SVHN, or COCO or Flickr8k")
    tables.add_argument(
        "--workdir", metavar="DIR", default="runs/tables", help="one folder for all tables"
    )
    tables.add_argument("--rows", metavar="A,B", default="", help="names, or any configs or files")
    tables.add_argument("--seeds", type=int, metavar="N", default=1, help="runs for each row")
    tables.add_argument("--dry-run", action="store_true", help="print steps, disk and time instead")
    tables.add_argument("--list", action="store_true", help="print the tables' rows and configs")
    tables.add_argument("--json", action="store_true", help="with --list: as one JSON object")
    return parser, commands.choices


def parse(argv: Sequence[str]) -> Namespace:
    """Parses the command line.

    Each `--config.KEY=VALUE` or `--config.KEY VALUE` becomes an entry of the result's `overrides`.
    A key without a value is set to "True".
    """
    parser, commands = _parser()
    keys = dict.fromkeys(word.partition("=")[0] for word in argv if word.startswith("--config."))
    for name, key in itertools.product(
        ("train", "tables", "data", "eval", "report", "propose", "label"), keys
    ):
        commands[name].add_argument(key, dest=key, nargs="?", const="True", help=argparse.SUPPRESS)
    args = parser.parse_args(argv, Namespace(argv=argv))
    args.overrides = {key.removeprefix("--config."): vars(args)[key] for key in keys}
    return args
