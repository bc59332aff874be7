"""The tables that are not scores: neighbours, people's ratings, and a submission."""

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

Cells = list[list[Any]]  # The header first.
ModelOf = Callable[[Row], Model]

_NEIGHBOURS = {  # As published.
    "dog": "bear three woman cat girl person",
    "banana": "it carrots fruits six onto includes",
    "red": "UNK blue three several man yellow",
    "sitting": "standing next are sits dog woman",
    "man": "woman person his three are dog",
}


def neighbours(stem: Path, table: Table, model_of: ModelOf) -> Cells:
    model, cells = model_of(table.rows[0]).predictor, [["word", "ours", "published"]]
    for word, published in _NEIGHBOURS.items():
        known = word in model.spec.vocabulary
        ours = " ".join(nearest_words(model, word)) if known else "(not in the vocabulary)"
        cells.append([word, ours, published])
    return cells


def rated(stem: Path, table: Table, model_of: ModelOf) -> Cells:
    """Sheets are made once. People may be filling them in, so no later model replaces them."""
    folder, key = stem.with_name(f"{stem.name}_sheets"), stem.with_name(f"{stem.name}_key.json")
    if not key.exists():
        ratings.write_sheets(folder, key, {row.name: model_of(row) for row in table.rows})
    found = ratings.tally(folder, key)
    cells: Cells = [["row", "content", "ratings", "published", "grammar", "ratings", "published"]]
    for row in table.rows:
        cells.append([row.name])
        for quality, published in itertools.zip_longest(table.metrics, row.published, fillvalue=""):
            given = found.get((row.name, quality), [])
            mean = f"{statistics.mean(given):.2f}" if given else "not rated"
            cells[-1] += [mean, len(given), published]
    return cells


def submission(stem: Path, table: Table, model_of: ModelOf) -> Cells:
    """The server wants a zip with a caption for every image of val2014 and of test2014."""
    cells: Cells = [["row", "images", "captions", "file"]]
    for row in table.rows:
        model, name, files = model_of(row), Path(row.config).stem.replace("_", ""), {}
        for split in ("val2014", "test2014"):
            folder = Path(model.config.data.path, split)
            file = f"captions_{split}_{name}_results.json"
            if folder.is_dir():
                files[file] = _captions(model, folder)
                cells.append([row.name, split, len(files[file]), f"{name}.zip: {file}"])
            else:
                cells.append([row.name, split, 0, f"missing: the data has no folder {split}"])
        if not files:  # Not COCO, so the server is no use; any COCO scorer takes this.
            _, answers, examples = model.evaluation(None, "test")
            file = f"captions_test_{name}_results.json"
            files[file] = model.task.scorer.results(answers, examples)
            cells.append([row.name, "the test split", len(files[file]), f"{name}.zip: {file}"])
        with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for file, results in files.items():
                archive.writestr(file, json.dumps(results))
                write_json(stem / file, results)
        write_atomically(stem / f"{name}.zip", packed.getvalue())
    return cells


def _captions(model: Model, folder: Path) -> list[dict[str, Any]]:
    ids = ids_from_names(map(str, find_images(folder)))
    batches = progress(folder.name, chunks(list(ids), model.predictor.batch_size), unit="batch")
    found = (x for batch in batches for x in model.predict(map(open_image, batch)))
    return list(map(as_coco, found, ids.values()))


PRODUCTS = {"neighbours": neighbours, "ratings": rated, "submission": submission}
