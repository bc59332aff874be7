"""Recognises what kind of data a captioner's config points to."""

from pathlib import Path

from ml_collections import ConfigDict

from cond_attention.captioning.datasets import coco, flickr, tfds_coco
from cond_attention.captioning.datasets.coco_files import ids_from_names
from cond_attention.captioning.datasets.scenes import scene
from cond_attention.data.labels.columns import UnknownColumnsError
from cond_attention.data.labels.labelled_folder import Options, find_other, find_own
from cond_attention.data.pixels.images import find_images
from cond_attention.data.records import Record, Source, generated_source
from cond_attention.data.sources import NoDataError, data_folder, split_source, table_options
from cond_attention.data.splits import LabelledFiles
from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage.spec import Spec


def open_data(data: ConfigDict, model: Spec | None) -> Source:
    if not data.path and data.rendered:
        return generated_source(scene, data.rendered)
    urls = [f"{data.split_url.rstrip('/')}/{coco.KARPATHY_ARCHIVE}"]
    urls += [f"{data.url.rstrip('/')}/{part}2014.zip" for part in ("val", "train")]
    path = data_folder(data, "COCO", urls, "demo_captions")
    found = find_own(path, options := table_options(data, model, gather=True))
    if not found and (source := tfds_coco.find_source(path)):
        return source
    try:
        found = found or flickr.find(path, data.encoding) or _coco_or_other(path, options)
    except UnknownColumnsError as error:
        if not model:
            raise
        note(f"{error} Until then the images have no references.")
    found = found or (_uncaptioned(path) if model else None)
    if not (found and found.listing):
        sets = "COCO with dataset_coco.json, Flickr8k, or one COCO-format annotation file"
        raise NoDataError(path, "captions", sets)
    listing = [(split, coco.with_skip_reason(record)) for split, record in found.listing]
    return split_source(found._replace(listing=listing), data, model)


def _coco_or_other(path: Path, options: Options) -> LabelledFiles | None:
    try:
        listing = coco.find_listing(path)
    except InputError:  # A JSON file may be any tool's.
        if found := find_other(path, options):
            return found
        raise
    return LabelledFiles("COCO's JSON", listing) if listing else find_other(path, options)


def _uncaptioned(folder: Path) -> LabelledFiles:
    files = find_images(folder) if folder.is_dir() else ()
    ids = ids_from_names(str(file.relative_to(folder)) for file in files)
    records = (Record(name, (), None, str(folder / name), key) for name, key in ids.items())
    return LabelledFiles("images alone", [("", record) for record in records], "")
