"""What each command does. Each imports only what it needs, and returns the exit status."""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cond_attention
from cond_attention.data.coco_files import ids_from_names, match_results
from cond_attention.data.images import find_images, open_image
from cond_attention.errors import InputError
from cond_attention.runtime.console import note, say, table
from cond_attention.runtime.process import tune_for_jax
from cond_attention.settings.loading import override, split_preset
from cond_attention.storage.files import absolute, cache_home, location, write_atomically

if TYPE_CHECKING:
    from cond_attention.inference.predictor import Predictor


def _start_jax(args: Namespace) -> None:
    tune_for_jax(cache_home() / "compiled")

    from cond_attention.runtime import hosts

    if "coordinator" in args:
        hosts.join(args.coordinator, args.num_processes, args.process_id, args.detect_cluster)


def train(args: Namespace) -> int:
    config = cond_attention.get_config(args.config)
    for key, text in args.overrides:
        override(config, key, text)
    name, preset = split_preset(args.config)
    default = Path("runs", "_".join(filter(None, [Path(name).stem, preset])))
    _start_jax(args)
    cond_attention.train(config, args.workdir or default)
    return 0


def _load(args: Namespace) -> "Predictor":
    from cond_attention.runtime import devices

    _start_jax(args)
    model = cond_attention.load(args.model)
    if args.beam_size is not None:
        if "decode" not in model.config or args.beam_size < 1:
            raise InputError("--beam-size needs a captioner, and a number above 0.")
        model.config.decode.beam_size = args.beam_size
    note(devices.describe())
    return model


def evaluate(args: Namespace) -> int:
    from cond_attention.inference.evaluation import evaluate
    from cond_attention.runtime import hosts

    model = _load(args)
    scores, results, *_ = evaluate(model, args.data, args.split)
    if hosts.is_leader():
        say(json.dumps(scores) if args.json else table(scores))
        if args.results:
            _write_json(args.results, results)
    return 0


def predict(args: Namespace) -> int:
    from PIL import Image

    from cond_attention.inference.prediction import as_coco, as_json

    model = _load(args)
    out = absolute(args.attention) if args.attention else None
    files, problems = _image_files(args.images, skip=out)
    answered: list[Path] = []

    def readable(batch: list[Path]) -> Iterator[Image.Image]:
        for file in batch:
            try:
                yield open_image(file)
                answered.append(file)
            except InputError as error:
                problems.append(f"{error}; repair it or leave it out.")

    pictures, ids, results = _picture_names(files), ids_from_names(map(str, files)), {}
    for start in range(0, len(files), model.batch_size):
        answered.clear()
        predictions = model.predict(readable(files[start : start + model.batch_size]))
        for file, prediction in zip(answered, predictions, strict=True):
            plain = f"{file}\t{prediction.text}\t{prediction.confidence:.3g}"
            say(json.dumps(as_json(prediction, str(file))) if args.json else plain)
            results[file] = as_coco(prediction, ids[str(file)])
            if out and not prediction.attention:
                note("This model has no attention, so there is nothing to draw.")
                out = None
            if out:
                prediction.draw(out / pictures[file])
    if args.coco:
        _write_json(args.coco, list(results.values()))
    if out and results:
        note(f"Attention pictures: {out}")
    for problem in problems:
        note(f"Error: {problem}")
    return 2 if problems else 0


def _write_json(path: str, results: list[dict[str, Any]]) -> None:
    write_atomically(location(path), json.dumps(results, indent=1) + "\n")


def _image_files(arguments: list[str], skip: Path | None) -> tuple[list[Path], list[str]]:
    """The files that the arguments name, less pictures drawn earlier, and any empty folders."""
    files, problems = [], []
    for path in (Path(argument).expanduser() for argument in arguments):
        found = [path]
        if path.is_dir():
            found = [
                file
                for file in find_images(path)
                if not (absolute(file.parent) == skip and file.name.endswith(".attention.png"))
            ]
        if not found:
            problems.append(f"{path} holds no images; give another folder.")
        files += found
    return files, problems


def _picture_names(files: list[Path]) -> dict[Path, str]:
    """Names that differ even where two images share a name, and never replace an image."""
    names: dict[Path, str] = {}
    taken: set[str] = set()
    for file in dict.fromkeys(files):
        stem, number = file.stem, 1
        while stem.casefold() in taken:
            number += 1
            stem = f"{file.stem}-{number}"
        taken.add(stem.casefold())
        names[file] = f"{stem}.attention.png"
    return names


def export(args: Namespace) -> int:
    from cond_attention.storage.exports import write_export
    from cond_attention.storage.models import read_model

    write_export(location(args.out_dir), *read_model(args.model))
    say(f"Exported to {location(args.out_dir)}")
    return 0


def score(args: Namespace) -> int:
    from cond_attention.metrics.captions import caption_scores, meteor_jar

    captions, references = match_results(absolute(args.results), absolute(args.references))
    scores = caption_scores(captions, references, meteor_jar())
    say(json.dumps(scores) if args.json else table(scores))
    return 0


def neighbours(args: Namespace) -> int:
    from cond_attention.inference.captioner import Captioner

    model = cond_attention.load(args.model)
    if not isinstance(model, Captioner):
        raise InputError(f"{args.model} is a reader; give a text-conditional captioner.")
    say("\n".join(f"{word}: {' '.join(model.neighbours(word, 6))}" for word in args.words))
    return 0


def report(args: Namespace) -> int:
    _start_jax(args)

    from cond_attention.inference.report import write_report

    say(f"Report: {write_report(args.model, args.data, args.split, args.out)}")
    return 0


def tables(args: Namespace) -> int:
    from cond_attention.tables.definitions import get_table, table_names

    if args.list:
        listed = {
            name: [{"row": row.name, "config": row.config} for row in get_table(name).rows]
            for name in ([args.name] if args.name else table_names())
        }
        lines = (f"{name}\t{r['row']}\t{r['config']}" for name in listed for r in listed[name])
        say(json.dumps(listed) if args.json else "\n".join(lines))
        return 0
    if not args.name:
        raise InputError(f"Name a table: {', '.join(table_names())}.")
    if args.json or args.seeds < 1:
        raise InputError("--json goes with --list, and --seeds must be above 0.")
    chosen = get_table(args.name)
    overrides = dict(args.overrides) | ({"data.path": args.data} if args.data else {})
    _start_jax(args)

    from cond_attention.tables.command import dry_run, make_table

    if args.dry_run:
        say(dry_run(chosen, chosen.select(args.rows), args.scale, args.seeds, overrides))
        return 0
    return make_table(
        args.name, args.scale, absolute(args.workdir), args.rows, args.seeds, overrides
    )


COMMANDS = {
    "train": train,
    "eval": evaluate,
    "predict": predict,
    "export": export,
    "score": score,
    "neighbours": neighbours,
    "report": report,
    "tables": tables,
}
