"""Recognises what kind of data a reader's config points to."""

from ml_collections import ConfigDict

from cond_attention.data.labels.labelled_folder import (
    read_native_layout,
    read_other_layout,
)
from cond_attention.data.labels.options import Options
from cond_attention.data.records import Source, Split, synthetic_source
from cond_attention.data.sources import NoDataError, data_folder, split_source
from cond_attention.reading.datasets import svhn
from cond_attention.reading.datasets.rendered import house_number
from cond_attention.storage.spec import Spec


def open_data(data: ConfigDict, model: Spec | None, options: Options) -> Source:
    """Opens a reader's data, with `data.extra_rendered` synthetic images added for training."""
    source = _main_source(data, model, options)
    synthetic = synthetic_source(house_number, data.extra_rendered)

    def open_split(name: str) -> Split:
        split = source.open(name)
        extra_pieces = synthetic.open(name).pieces if name == "train" else []
        return split._replace(pieces=split.pieces + extra_pieces)

    return source._replace(open=open_split)


def _main_source(data: ConfigDict, model: Spec | None, options: Options) -> Source:
    """Opens synthetic data, or else tries a label table, SVHN and other tools' layouts in turn."""
    if not data.path and data.rendered:
        return synthetic_source(house_number, data.rendered)
    urls = [f"{data.url.rstrip('/')}/{part}.tar.gz" for part in svhn.PARTS]
    path = data_folder(data, "SVHN", urls, "demo")
    labelled = read_native_layout(path, options)
    if not labelled:
        parts = svhn.find_parts(path)
        if parts:
            return svhn.svhn_source(parts, data.validation_share)
        labelled = read_other_layout(path, options)
    if not labelled:
        raise NoDataError(
            path,
            "data for a reader",
            "SVHN's train and test folders or .tar.gz files. If the files' names have the "
            "labels, say where, as in --config.data.label_pattern='(.+)_\\d+'",
        )
    return split_source(labelled, data, model)
