"""Recognises what kind of data a captioner's config points to."""

from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from cond_attention.captioning.datasets import coco, flickr, tfds_coco
from cond_attention.captioning.datasets.coco_files import ids_from_names
from cond_attention.captioning.datasets.scenes import scene
from cond_attention.data import labelled_folder
from cond_attention.data.images import find_images
from cond_attention.data.records import Record, Source, generated_source
from cond_attention.data.sources import data_folder, divided
from cond_attention.data.splits import Listing
from cond_attention.errors import InputError


def open_data(data: ConfigDict, trained_on: Sequence[str]) -> Source:
    if not data.path and data.rendered:
        return generated_source(scene, data.rendered)
    urls = [f"{data.split_url.rstrip('/')}/{coco.KARPATHY_ARCHIVE}"]
    urls += [f"{data.url.rstrip('/')}/{part}2014.zip" for part in ("val", "train")]
    path = data_folder(data, "COCO", urls, "demo_captions")
    listing = labelled_folder.find_listing(path, gather=True)
    if listing is None and (source := tfds_coco.find_source(path)):
        return source
    listing = listing or flickr.find_listing(path) or coco.find_listing(path)
    if not (listing := listing or (_uncaptioned(path) if trained_on else None)):
        raise InputError(
            f"{path} holds no captions; give a folder with a labels.csv, COCO with "
            "dataset_coco.json, Flickr8k, or one COCO-format annotation file."
        )
    return divided([(split, coco.excused(record)) for split, record in listing], data, trained_on)


def _uncaptioned(folder: Path) -> Listing:
    files = find_images(folder) if folder.is_dir() else ()
    ids = ids_from_names(str(file.relative_to(folder)) for file in files)
    return [("", Record(name, (), None, str(folder / name), key)) for name, key in ids.items()]
