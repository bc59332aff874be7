"""What every task does to open its data: find it on this machine, and divide a list of it."""

from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from cond_attention.data.fetching.downloads import download
from cond_attention.data.folders import downloads_dir
from cond_attention.data.labels.columns import Columns
from cond_attention.data.labels.labelled_folder import Options
from cond_attention.data.records import Record, Source, digest, image_hash, row_hashes
from cond_attention.data.splits import LabelledFiles, assign_splits, listed_source, with_contents
from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage import buckets
from cond_attention.storage.files import location
from cond_attention.storage.spec import Spec


class NoDataError(InputError):
    def __init__(self, path: Path, what: str, sets: str) -> None:
        super().__init__(
            f"{path} holds no {what}; give a folder with a labels.csv, gt.txt, metadata.csv or "
            f"another layout in docs/labels.md, or {sets}."
        )


def data_folder(data: ConfigDict, name: str, urls: Sequence[str], demo: str) -> Path:
    """The local copy of `data.path`; or without one, the data set `name`, downloaded if allowed."""
    if data.path:
        path = buckets.download(given := location(data.path), buckets.mirror(given))
        if not path.exists():
            raise InputError(f"{given} does not exist; correct --config.data.path or --data.")
        return path
    folder = downloads_dir() / f"{name.lower()}_{digest([data.url])}"
    advice = (
        f"give a folder with --config.data.path=FOLDER, or try --config={demo}, which needs none"
    )
    if not all((folder / Path(url).name).exists() for url in urls):
        if not (data.url and data.download):
            fetch = f"fetch {name} with --config.data.download=True, " * bool(data.url)
            raise InputError(f"No data: {fetch}{advice}.")
        download(urls, folder, otherwise=advice)
    return folder


def table_options(data: ConfigDict, model: Spec | None, gather: bool) -> Options:
    columns = Columns(data.columns, optional=bool(model))
    pattern = data.get("label_pattern", "")
    return Options(columns, data.encoding, pattern, data.skip_bad, data.split_by != "path", gather)


def split_source(found: LabelledFiles, data: ConfigDict, model: Spec | None) -> Source:
    """`model` is one that is to be scored on other data than its own.

    Data that has few of its training rows and names no splits is all test data: none need be held
    out.
    """
    given, records = (list(column) for column in zip(*found.listing, strict=True))
    by_content = data.split_by != "path"
    if (model and not any(given)) or (by_content and not ("validation" in given and all(given))):
        records = with_contents(records, "Checking the images")
        found = found._replace(listing=list(zip(given, records, strict=True)))
    if model and not any(given) and not _is_training_data(records, model):
        note(
            f"{data.path} names no splits and is not known as the training data: all of it is test."
        )
        return listed_source(found, None)
    splits = assign_splits(
        found.listing, data.validation_share, data.test_share, by_content, found.twins
    )
    return listed_source(found, splits, repeats=not by_content)


def _is_training_data(records: list[Record], model: Spec) -> bool:
    rows = {form for record in records for form in row_hashes(record.name, record.texts)}
    samples = (
        (model.sample, rows),
        (model.images, {image_hash(x.content, x.texts) for x in records}),
    )
    return any(
        len(ours.intersection(sample)) >= len(sample) / 4 for sample, ours in samples if sample
    )
