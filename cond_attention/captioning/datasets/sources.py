"""Recognises what kind of data a captioner's config points to."""

from pathlib import Path

from ml_collections import ConfigDict

from cond_attention.captioning.datasets import coco, flickr, tfds_coco
from cond_attention.captioning.datasets.coco_files import ids_from_names
from cond_attention.captioning.datasets.scenes import scene
from cond_attention.data.labels.columns import UnknownColumnsError
from cond_attention.data.labels.labelled_folder import (
    read_native_layout,
    read_other_layout,
)
from cond_attention.data.labels.options import Options, table_options
from cond_attention.data.pixels.images import find_images
from cond_attention.data.records import Record, Source, Split, synthetic_source
from cond_attention.data.sources import (
    NoDataError,
    data_folder,
    local_copy,
    split_source,
)
from cond_attention.data.splits import LabelledFiles, file_key, listed_source
from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage.spec import Spec


def open_data(data: ConfigDict, model: Spec | None) -> Source:
    """Opens a captioner's data, in whichever supported layout it has.

    `model` is a trained model that is to be run on the data. With one, captions are optional.
    """
    if not data.path and data.rendered:
        return synthetic_source(scene, data.rendered)
    urls = [f"{data.split_url.rstrip('/')}/{coco.KARPATHY_ARCHIVE}"]
    urls += [f"{data.url.rstrip('/')}/{part}2014.zip" for part in ("val", "train")]
    path = data_folder(data, "COCO", urls, "demo_captions")
    labelled = find_captions(path, data, model)
    return labelled if isinstance(labelled, Source) else split_source(labelled, data, model)


def open_training_only(path: str, data: ConfigDict) -> Split:
    """Opens the training images of the data set at a local path or in a bucket."""
    return training_split(find_captions(local_copy(path, "data.extra"), data, None))


def training_split(labelled: LabelledFiles | Source) -> Split:
    """Returns a data set's training images, which are all of them if it names no splits."""
    if isinstance(labelled, Source):
        return labelled.open("train")
    splits = {file_key(record.name): split or "train" for split, record in labelled.listing}
    return listed_source(labelled, splits).open("train")


def find_captions(path: Path, data: ConfigDict, model: Spec | None) -> LabelledFiles | Source:
    """Returns the files at a path with their captions, or the data set if TFDS has prepared it."""
    options = table_options(data, model, merge_captions=True)
    labelled = read_native_layout(path, options)
    if not labelled and (source := tfds_coco.find_source(path)):
        return source
    try:
        labelled = labelled or flickr.find(path, data.encoding) or _coco_or_other(path, options)
    except UnknownColumnsError as error:
        if not model:
            raise
        note(f"{error} Until then the images have no references.")
    if not labelled and model:
        labelled = uncaptioned(path)
    if not (labelled and labelled.listing):
        supported = "COCO with dataset_coco.json, Flickr8k, or one COCO-format annotation file"
        raise NoDataError(path, "captions", supported)
    listing = [(split, coco.with_skip_reason(record)) for split, record in labelled.listing]
    return labelled._replace(listing=listing)


def _coco_or_other(path: Path, options: Options) -> LabelledFiles | None:
    """Reads COCO's JSON if the path has any, and otherwise tries other tools' layouts."""
    try:
        listing = coco.find_listing(path)
    except InputError:  # The JSON file may be in another tool's format.
        if labelled := read_other_layout(path, options):
            return labelled
        raise
    return LabelledFiles("COCO's JSON", listing) if listing else read_other_layout(path, options)


def uncaptioned(folder: Path) -> LabelledFiles:
    """Lists the folder's images as records with no captions and no split."""
    files = find_images(folder) if folder.is_dir() else ()
    ids = ids_from_names(str(file.relative_to(folder)) for file in files)
    records = (Record(name, (), None, str(folder / name), key) for name, key in ids.items())
    return LabelledFiles("images alone", [("", record) for record in records], "")
