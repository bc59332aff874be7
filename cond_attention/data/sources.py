"""Recognises what kind of data a config points to."""

from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from cond_attention.data import coco, flickr, labelled_folder, svhn, tfds_coco
from cond_attention.data.coco_files import ids_from_names
from cond_attention.data.downloads import download
from cond_attention.data.folders import downloads_dir
from cond_attention.data.images import find_images
from cond_attention.data.records import Record, Source, Split, digest, generated_source
from cond_attention.data.rendered import house_number
from cond_attention.data.scenes import scene
from cond_attention.data.splits import Listing, assign_splits, listed_source
from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage import buckets
from cond_attention.storage.files import location


def open_data(config: ConfigDict, trained_on: Sequence[str] = ()) -> Source:
    """`trained_on` is a sample of a model's training rows, given when it is to be scored.

    Data that has few of them and names no splits is all test data: none need be held out.
    """
    source = _own_data(config, trained_on)
    if not (count := config.data.get("extra_rendered")):
        return source

    def open_split(name: str) -> Split:
        own = source(name)
        if name != "train":
            return own
        return Split(own.pieces + generated_source(house_number, count)(name).pieces)

    return open_split


def _own_data(config: ConfigDict, trained_on: Sequence[str]) -> Source:
    data, reading = config.data, config.task == "reading"
    if not data.path and data.rendered:
        return generated_source(house_number if reading else scene, data.rendered)
    given = location(data.path) if data.path else _downloaded(config)
    path = buckets.download(given, buckets.mirror(given))
    if not path.exists():
        raise InputError(f"{given} does not exist; correct --config.data.path, or --data in eval.")

    listing = labelled_folder.find_listing(path, gather=not reading)
    if listing is None and reading:
        return svhn.svhn_source(svhn.find_parts(path), data.validation_share)
    if listing is None and (source := tfds_coco.find_source(path)):
        return source
    listing = listing or flickr.find_listing(path) or coco.find_listing(path)
    listing = listing or (_uncaptioned(path) if trained_on else None)
    if not listing:
        raise InputError(
            f"{path} holds no captions; give a folder with a labels.csv, COCO with "
            "dataset_coco.json, Flickr8k, or one COCO-format annotation file."
        )

    if trained_on and not any(split for split, _ in listing):
        known = set(trained_on).intersection(row_hash(r.name, r.texts) for _, r in listing)
        if len(known) < len(trained_on) / 4:
            note(f"{path} names no splits and is not what the model trained on: all of it is test.")
            return listed_source(listing, None)
    return listed_source(listing, assign_splits(listing, data.validation_share, data.test_share))


def row_hash(name: str, texts: Sequence[str]) -> str:
    return digest([(Path(name).name, tuple(texts))])


def _uncaptioned(folder: Path) -> Listing:
    files = find_images(folder) if folder.is_dir() else ()
    ids = ids_from_names(str(file.relative_to(folder)) for file in files)
    return [("", Record(name, (), None, str(folder / name), key)) for name, key in ids.items()]


def _downloaded(config: ConfigDict) -> Path:
    data, base = config.data, config.data.url.rstrip("/")
    if config.task == "reading":
        name, demo, urls = "SVHN", "demo", [f"{base}/{part}.tar.gz" for part in svhn.PARTS]
    else:
        name, demo = "COCO", "demo_captions"
        split_file = f"{data.split_url.rstrip('/')}/{coco.KARPATHY_ARCHIVE}"
        urls = [split_file, f"{base}/val2014.zip", f"{base}/train2014.zip"]
    folder = downloads_dir() / f"{name.lower()}_{digest([data.url])}"
    missing = not all((folder / Path(url).name).exists() for url in urls)
    local = (
        f"give a folder with --config.data.path=FOLDER, or try --config={demo}, which needs none"
    )
    if missing and not (data.url and data.download):
        fetch = f"fetch {name} with --config.data.download=True, " * bool(data.url)
        raise InputError(f"No data: {fetch}{local}.")
    if missing:
        download(urls, folder, otherwise=local)
    return folder
