"""Builds the tables that hold no scores: nearest words, human ratings and a COCO submission."""

import io
import itertools
import json
import statistics
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cond_attention.captioning.datasets.coco_files import ids_from_names
from cond_attention.captioning.neighbours import nearest_words
from cond_attention.data.pixels.images import find_images, open_image
from cond_attention.data.records import chunks
from cond_attention.inference.model import Model
from cond_attention.inference.prediction import as_coco
from cond_attention.runtime.console import progress
from cond_attention.storage.files import write_atomically, write_json
from cond_attention.tables import ratings
from cond_attention.tables.definitions import Row, Table

Cells = list[list[Any]]  # A table's rows, starting with its header.
ModelOf = Callable[[Row], Model]  # Returns a row's model, and trains it first if necessary.

_PUBLISHED_NEIGHBOURS = {
    "dog": "bear three woman cat girl person",
    "banana": "it carrots fruits six onto includes",
    "red": "UNK blue three several man yellow",
    "sitting": "standing next are sits dog woman",
    "man": "woman person his three are dog",
}


def neighbours(stem: Path, table: Table, model_of: ModelOf) -> Cells:
    """Returns Zhou et al.'s Table 4: the words whose masks are nearest to each of five words."""
    model = model_of(table.rows[0]).predictor
    cells = [["word", "ours", "published"]]
    for word, published in _PUBLISHED_NEIGHBOURS.items():
        known = word in model.spec.vocabulary
        ours = " ".join(nearest_words(model, word)) if known else "(not in the vocabulary)"
        cells.append([word, ours, published])
    return cells


def rated(stem: Path, table: Table, model_of: ModelOf) -> Cells:
    """Returns Zhou et al.'s Table 6: the mean ratings that people have entered in the sheets.

    The sheets are written on the first call only. People may be filling them in, so they are not
    replaced when the models change.
    """
    folder = stem.with_name(f"{stem.name}_sheets")
    key_file = stem.with_name(f"{stem.name}_key.json")
    if not key_file.exists():
        ratings.write_sheets(folder, key_file, {row.name: model_of(row) for row in table.rows})
    all_ratings = ratings.tally(folder, key_file)
    cells: Cells = [["row", "content", "ratings", "published", "grammar", "ratings", "published"]]
    for row in table.rows:
        cells.append([row.name])
        for quality, published in itertools.zip_longest(table.metrics, row.published, fillvalue=""):
            row_ratings = all_ratings.get((row.name, quality), [])
            mean = f"{statistics.mean(row_ratings):.2f}" if row_ratings else "not rated"
            cells[-1] += [mean, len(row_ratings), published]
    return cells


def submission(stem: Path, table: Table, model_of: ModelOf) -> Cells:
    """Writes a zip file for COCO's evaluation server for each row, and returns a table of them.

    The server needs a caption for every image of val2014 and of test2014.
    """
    cells: Cells = [["row", "images", "captions", "file"]]
    for row in table.rows:
        model = model_of(row)
        name = Path(row.config).stem.replace("_", "")
        files = {}
        for split in ("val2014", "test2014"):
            folder = Path(model.config.data.path, split)
            file = f"captions_{split}_{name}_results.json"
            if folder.is_dir():
                files[file] = _captions(model, folder)
                cells.append([row.name, split, len(files[file]), f"{name}.zip: {file}"])
            else:
                cells.append([row.name, split, 0, f"missing: the data has no folder {split}"])
        if not files:
            # The data is not COCO, so the server cannot score it. Any COCO scorer can read these
            # results for the test split instead.
            _, answers, examples = model.evaluation(None, "test")
            file = f"captions_test_{name}_results.json"
            files[file] = model.task.scorer.results(answers, examples)
            cells.append([row.name, "the test split", len(files[file]), f"{name}.zip: {file}"])
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for file, results in files.items():
                archive.writestr(file, json.dumps(results))
                write_json(stem / file, results)
        write_atomically(stem / f"{name}.zip", packed.getvalue())
    return cells


def _captions(model: Model, folder: Path) -> list[dict[str, Any]]:
    """Captions every image in a folder, and returns the captions in COCO's results format."""
    ids = ids_from_names(map(str, find_images(folder)))
    batches = progress(folder.name, chunks(list(ids), model.predictor.batch_size), unit="batch")
    predictions = (
        prediction for batch in batches for prediction in model.predict(map(open_image, batch))
    )
    return list(map(as_coco, predictions, ids.values()))


PRODUCTS = {"neighbours": neighbours, "ratings": rated, "submission": submission}
