"""`cond-attention predict`."""

import collections
import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from cond_attention.captioning.datasets.coco_files import ids_from_names
from cond_attention.cli.image_files import PictureNames, image_files
from cond_attention.cli.loading import configured
from cond_attention.engine.predictor import Request
from cond_attention.errors import InputError
from cond_attention.inference.model import Model, check_weights
from cond_attention.inference.prediction import (
    PendingPage,
    Prediction,
    as_coco,
    as_json,
    pending_pages,
)
from cond_attention.runtime.console import note, one_line, say
from cond_attention.storage.files import absolute
from cond_attention.storage.outputs import ResultsFile


def run(args: Namespace) -> int:
    if args.diverse and args.top is None:
        raise InputError("--diverse needs several captions; add --top=3.")
    coco = ResultsFile(args.coco) if args.coco else None
    show = note if coco and coco.is_stdout else say
    model = configured(args, checked=False)  # The check would take a sixth of a short run.
    out = absolute(args.attention) if args.attention else None
    if out and out.exists() and not out.is_dir():
        raise InputError(f"{args.attention} is a file; --attention needs a folder.")
    files, problems = image_files(args.images, out)
    paths, pictures = [file.path for file in files], PictureNames(files if out else [])
    ids, results = ids_from_names(map(str, paths)), {}
    for file, prediction in _answers(model, paths, args, problems):
        name = str(file) + f"#page={prediction.page}" * bool(prediction.page)
        listed = as_json(prediction, str(file), top=args.top is not None)
        if out and not prediction.attention:
            note("This model has no attention, so there is nothing to draw.")
            out = None
        if out:
            prediction.draw(picture := out / pictures.take(file, prediction.page))
            listed["picture"] = str(picture)
        show(json.dumps(listed) if args.json else _lines(prediction, name))
        if free := prediction.unconstrained:
            note(f"Nothing in {one_line(name)} fits. With no constraint it reads {free.text!r}.")
        results[name] = as_coco(prediction, name if prediction.page else ids[name])
    if coco:
        coco.write_results(list(results.values()))
    if out and results:
        note(f"Attention pictures: {out}")
    for problem in problems:
        note(f"Error: {problem}")
    return 2 if problems else 0


def _answers(
    model: Model, files: Sequence[Path], args: Namespace, problems: list[str]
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
        check_weights(model.predictor, args.model)
        raise


def _lines(prediction: Prediction, name: str) -> str:
    texts = [(prediction.text, prediction.confidence), *prediction.alternatives]
    verdict = [] if prediction.accepted else ["rejected"]
    rows = ((name, text, f"{confidence:.3g}", *verdict) for text, confidence in texts)
    return "\n".join("\t".join(map(one_line, cells)) for cells in rows)
