"""`cond-attention predict`: reads or captions image files."""

import collections
import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cond_attention.captioning.datasets.coco_files import ids_from_names
from cond_attention.cli.image_files import PictureNames, image_files
from cond_attention.cli.loading import configured, configured_model
from cond_attention.engine.predictor import Request
from cond_attention.errors import InputError
from cond_attention.inference.comparison import draw_comparison
from cond_attention.inference.model import Model, check_weights
from cond_attention.inference.prediction import (
    PendingPage,
    Prediction,
    as_coco,
    as_json,
    pending_pages,
)
from cond_attention.runtime.console import note, one_line, say
from cond_attention.storage.files import absolute, write_atomically
from cond_attention.storage.outputs import ResultsFile
from cond_attention.views.pictures import encoded


def run(args: Namespace) -> int:
    """Prints a prediction for each image, and returns the exit status: 2 if any input failed."""
    if args.diverse and args.top is None:
        raise InputError("--diverse needs several captions; add --top=3.")
    if args.compare and args.coco:
        raise InputError("--coco holds the results of one model; leave out --compare.")
    coco_file = ResultsFile(args.coco) if args.coco else None
    # If the COCO results go to standard output, the usual lines go to standard error.
    show = note if coco_file and coco_file.is_stdout else say
    model_names = [args.model, *args.compare]
    # Checking the weights would take a sixth of a short run, so it is done only after a failure.
    models = [configured(args, checked=False)]
    models += [configured_model(name, args, checked=False) for name in args.compare]
    picture_folder = absolute(args.attention) if args.attention else None
    if picture_folder and picture_folder.exists() and not picture_folder.is_dir():
        raise InputError(f"{args.attention} is a file; --attention needs a folder.")
    files, problems = image_files(args.images, picture_folder)
    paths = [file.path for file in files]
    picture_names = PictureNames(files if picture_folder else [])
    image_ids = ids_from_names(map(str, paths))
    coco_results = {}

    streams = [
        _predictions(model, name, paths, args, problems)
        for model, name in zip(models, model_names, strict=True)
    ]
    for results in zip(*streams, strict=True):
        file, first_prediction = results[0]
        predictions = [prediction for _, prediction in results]
        image_name = f"{file}#page={first_prediction.page}" if first_prediction.page else str(file)
        if picture_folder and not any(prediction.attention for prediction in predictions):
            note("This model has no attention, so there is nothing to draw.")
            picture_folder = None
        picture_entry: dict[str, Any] = {}
        if picture_folder:
            picture = picture_folder / picture_names.take(file, first_prediction.page)
            _draw(model_names, predictions, picture)
            picture_entry["picture"] = str(picture)
        for name, prediction in zip(model_names, predictions, strict=True):
            model_entry = {"model": name} if args.compare else {}
            entry = (
                model_entry
                | as_json(prediction, str(file), top=args.top is not None)
                | picture_entry
            )
            lines = _lines(prediction, [image_name, *model_entry.values()])
            show(json.dumps(entry) if args.json else lines)
            if unconstrained := prediction.unconstrained:
                note(
                    f"Nothing in {one_line(image_name)} fits. With no constraint it reads "
                    f"{unconstrained.text!r}."
                )
        image_id = image_name if first_prediction.page else image_ids[image_name]
        coco_results[image_name] = as_coco(first_prediction, image_id)

    if coco_file:
        coco_file.write_results(list(coco_results.values()))
    if picture_folder and coco_results:
        note(f"Attention pictures: {picture_folder}")
    for problem in dict.fromkeys(problems):  # Each model reports the same unreadable files.
        note(f"Error: {problem}")
    return 2 if problems else 0


def _predictions(
    model: Model, name: str, files: Sequence[Path], args: Namespace, problems: list[str]
) -> Iterator[tuple[Path, Prediction]]:
    """Yields the file and prediction of each page, and adds unreadable pages to `problems`."""
    pending_files: collections.deque[Path] = collections.deque()  # Each pending page's file.

    def pages() -> Iterator[PendingPage]:
        for file in files:
            try:
                for page in pending_pages(model.predictor, file):
                    pending_files.append(file)
                    yield page
            except InputError as error:
                problems.append(f"{error}; repair it or leave it out.")

    request = Request(1 if args.top is None else args.top, args.prefix, args.diverse)
    try:
        for prediction in model.stream(pages(), request, args.min_confidence):
            yield pending_files.popleft(), prediction
    except Exception:
        check_weights(model.predictor, name)
        raise


def _draw(names: Sequence[str], predictions: Sequence[Prediction], path: Path) -> None:
    """Saves one model's attention picture, or a comparison of several models."""
    if len(predictions) == 1:
        predictions[0].draw(path)
    else:
        write_atomically(path, encoded(draw_comparison(names, predictions), path))


def _lines(prediction: Prediction, first_cells: Sequence[str]) -> str:
    """Returns a line of tab-separated cells for the best text, and one for each alternative."""
    texts = [(prediction.text, prediction.confidence), *prediction.alternatives]
    verdict = [] if prediction.accepted else ["rejected"]
    rows = ((*first_cells, text, f"{confidence:.3g}", *verdict) for text, confidence in texts)
    return "\n".join("\t".join(map(one_line, cells)) for cells in rows)
