"""`cond-attention predict`."""

import glob
import json
import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from cond_attention.captioning.datasets.coco_files import ids_from_names
from cond_attention.cli.loading import configured
from cond_attention.data.images import find_images, open_image
from cond_attention.data.records import stretches
from cond_attention.errors import InputError
from cond_attention.runtime.console import note, one_line, say
from cond_attention.storage.files import absolute
from cond_attention.storage.outputs import ResultsFile
from cond_attention.views.model import check_weights
from cond_attention.views.prediction import Prediction, as_coco, as_json


def run(args: Namespace) -> int:
    if args.diverse and args.top is None:
        raise InputError("--diverse needs several captions; add --top=3.")
    coco = ResultsFile(args.coco) if args.coco else None
    show = note if coco and coco.is_stdout else say
    model = configured(args, checked=False)  # The check would take a sixth of a short run.
    out = absolute(args.attention) if args.attention else None
    if out and out.exists() and not out.is_dir():
        raise InputError(f"{args.attention} is a file; --attention needs a folder.")
    files, problems = _image_files(args.images, skip=out)
    answered: list[Path] = []
    top = 1 if args.top is None else args.top
    options = {key: vars(args)[key] for key in ("min_confidence", "prefix", "diverse")}

    def readable(batch: list[Path]) -> Iterator[Image.Image]:
        for file in batch:
            try:
                yield open_image(file)
                answered.append(file)
            except InputError as error:
                problems.append(f"{error}; repair it or leave it out.")

    pictures, ids, results = _picture_names(files), ids_from_names(map(str, files)), {}
    for batch in stretches(files, model.predictor.batch_size):
        answered.clear()
        try:
            predictions = model.predict(readable(batch), top, **options)
        except Exception:
            check_weights(model.predictor, args.model)
            raise
        for file, prediction in zip(answered, predictions, strict=True):
            listed = as_json(prediction, str(file), top=args.top is not None)
            show(json.dumps(listed) if args.json else _lines(prediction, file))
            results[file] = as_coco(prediction, ids[str(file)])
            if out and not prediction.attention:
                note("This model has no attention, so there is nothing to draw.")
                out = None
            if out:
                prediction.draw(out / pictures[file])
    if coco:
        coco.write_results(list(results.values()))
    if out and results:
        note(f"Attention pictures: {out}")
    for problem in problems:
        note(f"Error: {problem}")
    return 2 if problems else 0


def _lines(prediction: Prediction, file: Path) -> str:
    texts = [(prediction.text, prediction.confidence), *prediction.alternatives]
    verdict = [] if prediction.accepted else ["rejected"]
    rows = ((str(file), text, f"{confidence:.3g}", *verdict) for text, confidence in texts)
    return "\n".join("\t".join(map(one_line, cells)) for cells in rows)


def _image_files(arguments: list[str], skip: Path | None) -> tuple[list[Path], list[str]]:
    """The files that the arguments name, less pictures drawn earlier, and any empty folders."""
    files, problems = [], []
    drawn = set(skip.glob("*.attention.png")) if skip else set()
    for path in (Path(argument).expanduser() for argument in arguments):
        # The shells of Windows leave * and ? to the program.
        found = [path] if path.exists() else [*map(Path, sorted(glob.glob(str(path))))] or [path]
        if path.is_dir():
            found = [file for file in find_images(path) if absolute(file) not in drawn]
        if not found:
            problems.append(f"{path} holds no images; give another folder.")
        files += found
    return files, problems


def _picture_names(files: list[Path]) -> dict[Path, str]:
    """Names that differ even where two images share a name, and never replace an image."""
    names: dict[Path, str] = {}
    taken: set[str] = set()
    for file in dict.fromkeys(files):
        short = os.fsencode(file.stem)[:230].decode(errors="ignore")  # A name has 255 bytes.
        stem, number = short, 1
        while stem.casefold() in taken:
            number += 1
            stem = f"{short}-{number}"
        taken.add(stem.casefold())
        names[file] = f"{stem}.attention.png"
    return names
