"""What every task does to open its data: find it on this machine, and divide a list of it."""

from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from cond_attention.data.downloads import download
from cond_attention.data.folders import downloads_dir
from cond_attention.data.records import Source, digest, row_hash
from cond_attention.data.splits import Listing, assign_splits, listed_source
from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage import buckets
from cond_attention.storage.files import location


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


def divided(listing: Listing, data: ConfigDict, trained_on: Sequence[str]) -> Source:
    """`trained_on` is a sample of a model's training rows, given when it is to be scored.

    Data that has few of them and names no splits is all test data: none need be held out.
    """
    if trained_on and not any(split for split, _ in listing):
        known = set(trained_on).intersection(row_hash(r.name, r.texts) for _, r in listing)
        if len(known) < len(trained_on) / 4:
            note(f"{data.path} names no splits and is not the training data: all of it is test.")
            return listed_source(listing, None)
    return listed_source(listing, assign_splits(listing, data.validation_share, data.test_share))
