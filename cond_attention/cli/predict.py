"""`cond-attention predict`."""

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
    if args.diverse and args.top is None:
        raise InputError("--diverse needs several captions; add --top=3.")
    if args.compare and args.coco:
        raise InputError("--coco holds the results of one model; leave out --compare.")
    coco = ResultsFile(args.coco) if args.coco else None
    show = note if coco and coco.is_stdout else say
    names = [args.model, *args.compare]
    # Checking the weights would take a sixth of a short run, so that waits for a failure.
    models = [configured(args, checked=False)]
    models += [configured_model(name, args, checked=False) for name in args.compare]
    folder = absolute(args.attention) if args.attention else None
    if folder and folder.exists() and not folder.is_dir():
        raise InputError(f"{args.attention} is a file; --attention needs a folder.")
    files, problems = image_files(args.images, folder)
    paths = [file.path for file in files]
    picture_names = PictureNames(files if folder else [])
    ids = ids_from_names(map(str, paths))
    coco_results = {}

    streams = [
        _predictions(model, name, paths, args, problems)
        for model, name in zip(models, names, strict=True)
    ]
    for results in zip(*streams, strict=True):
        file, first = results[0]
        predictions = [prediction for _, prediction in results]
        image_name = f"{file}#page={first.page}" if first.page else str(file)
        if folder and not any(prediction.attention for prediction in predictions):
            note("This model has no attention, so there is nothing to draw.")
            folder = None
        extra: dict[str, Any] = {}
        if folder:
            picture = folder / picture_names.take(file, first.page)
            _draw(names, predictions, picture)
            extra["picture"] = str(picture)
        for name, prediction in zip(names, predictions, strict=True):
            model_key = {"model": name} if args.compare else {}
            entry = model_key | as_json(prediction, str(file), top=args.top is not None) | extra
            lines = _lines(prediction, [image_name, *model_key.values()])
            show(json.dumps(entry) if args.json else lines)
            if unconstrained := prediction.unconstrained:
                note(
                    f"Nothing in {one_line(image_name)} fits. With no constraint it reads "
                    f"{unconstrained.text!r}."
                )
        coco_results[image_name] = as_coco(first, image_name if first.page else ids[image_name])

    if coco:
        coco.write_results(list(coco_results.values()))
    if folder and coco_results:
        note(f"Attention pictures: {folder}")
    for problem in dict.fromkeys(problems):  # Each model reports the same unreadable files.
        note(f"Error: {problem}")
    return 2 if problems else 0


def _predictions(
    model: Model, name: str, files: Sequence[Path], args: Namespace, problems: list[str]
) -> Iterator[tuple[Path, Prediction]]:
    """Yields a prediction for each page that can be opened, and adds the others to `problems`."""
    waiting: collections.deque[Path] = collections.deque()

    def pages() -> Iterator[PendingPage]:
        for file in files:
            try:
                for page in pending_pages(model.predictor, file):
                    waiting.append(file)
                    yield page
            except InputError as error:
                problems.append(f"{error}; repair it or leave it out.")

    request = Request(1 if args.top is None else args.top, args.prefix, args.diverse)
    try:
        for prediction in model.stream(pages(), request, args.min_confidence):
            yield waiting.popleft(), prediction
    except Exception:
        check_weights(model.predictor, name)
        raise


def _draw(names: Sequence[str], predictions: Sequence[Prediction], path: Path) -> None:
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
