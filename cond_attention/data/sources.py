"""The steps that every task takes to open its data: finding it locally and splitting it."""

from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from cond_attention.data.fetching.downloads import download
from cond_attention.data.folders import downloads_dir
from cond_attention.data.records import Record, Source, digest, image_hash, row_hashes
from cond_attention.data.splits import LabelledFiles, assign_splits, listed_source, with_contents
from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage import buckets
from cond_attention.storage.files import location
from cond_attention.storage.spec import Spec


class NoDataError(InputError):
    """A path holds no data in any layout that the task understands."""

    def __init__(self, path: Path, expected: str, known_data_sets: str) -> None:
        super().__init__(
            f"{path} holds no {expected}; give a folder with a labels.csv, gt.txt, metadata.csv or "
            f"another layout in docs/labels.md, or {known_data_sets}. If the images have no labels "
            "yet, run cond-attention label FOLDER."
        )


def local_copy(path: str, setting: str) -> Path:
    """Returns a path on this machine, first downloading a bucket's. `setting` named the path."""
    given = location(path)
    local = buckets.download(given, buckets.mirror(given))
    if not local.exists():
        raise InputError(f"{given} does not exist; correct {setting}.")
    return local


def data_folder(data: ConfigDict, name: str, urls: Sequence[str], demo: str) -> Path:
    """Returns the local copy of `data.path`, or without a path the public data set `name`.

    The data set is downloaded from `urls` if it is missing and `data.download` allows that. Error
    messages suggest the config `demo`, which needs no data.
    """
    if data.path:
        return local_copy(data.path, "--config.data.path or --data")
    folder = downloads_dir() / f"{name.lower()}_{digest([data.url])}"
    advice = (
        f"give a folder with --config.data.path=FOLDER, or try --config={demo}, which needs none"
    )
    if not all((folder / Path(url).name).exists() for url in urls):
        if not (data.url and data.download):
            fetch = f"fetch {name} with --config.data.download=True, " if data.url else ""
            raise InputError(f"No data: {fetch}{advice}.")
        download(urls, folder, otherwise=advice)
    return folder


def split_source(files: LabelledFiles, data: ConfigDict, model: Spec | None) -> Source:
    """Divides labelled files into splits, and returns them as a data set.

    `model` is given when a trained model is to be scored on data other than its own. If that data
    names no splits and has few of the model's training rows, nothing needs to be held out, so all
    of it becomes test data.
    """
    given_splits, records = (list(column) for column in zip(*files.listing, strict=True))
    by_content = data.split_by != "path"
    if (model and not any(given_splits)) or (
        by_content and not ("validation" in given_splits and all(given_splits))
    ):
        records = with_contents(records, "Checking the images")
        files = files._replace(listing=list(zip(given_splits, records, strict=True)))
    if model and not any(given_splits) and not _is_training_data(records, model):
        note(
            f"{data.path} names no splits and is not known as the training data: all of it is test."
        )
        return listed_source(files, None)
    splits = assign_splits(
        files.listing, data.validation_share, data.test_share, by_content, files.first_in_group
    )
    return listed_source(files, splits, keep_repeats=not by_content)


def _is_training_data(records: list[Record], model: Spec) -> bool:
    """Returns whether the records include a quarter or more of a model's sampled training data.

    A model stores two samples, one hashed by file name and one by content. Either can match.
    """
    rows = {row_hash for record in records for row_hash in row_hashes(record.name, record.texts)}
    samples = (
        (model.sample, rows),
        (model.images, {image_hash(record.content, record.texts) for record in records}),
    )
    return any(
        len(hashes.intersection(sample)) >= len(sample) / 4 for sample, hashes in samples if sample
    )
