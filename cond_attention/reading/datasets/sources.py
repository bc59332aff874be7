"""Recognises what kind of data a reader's config points to."""

from ml_collections import ConfigDict

from cond_attention.data.labels.labelled_folder import find_other, find_own
from cond_attention.data.records import Source, Split, generated_source
from cond_attention.data.sources import NoDataError, data_folder, split_source, table_options
from cond_attention.reading.datasets import svhn
from cond_attention.reading.datasets.rendered import house_number
from cond_attention.storage.spec import Spec


def open_data(data: ConfigDict, model: Spec | None) -> Source:
    own, extra = _own(data, model), generated_source(house_number, data.extra_rendered)

    def open_split(name: str) -> Split:
        split = own.open(name)
        more = extra.open(name).pieces if name == "train" else []
        return split._replace(pieces=split.pieces + more)

    return own._replace(open=open_split)


def _own(data: ConfigDict, model: Spec | None) -> Source:
    if not data.path and data.rendered:
        return generated_source(house_number, data.rendered)
    urls = [f"{data.url.rstrip('/')}/{part}.tar.gz" for part in svhn.PARTS]
    path, options = data_folder(data, "SVHN", urls, "demo"), table_options(data, model, False)
    found = find_own(path, options)
    if not found and (parts := svhn.find_parts(path)):
        return svhn.svhn_source(parts, data.validation_share)
    if not (found := found or find_other(path, options)):
        raise NoDataError(
            path,
            "data for a reader",
            "SVHN's train and test folders or .tar.gz files. If the files' names have the "
            "labels, say where, as in --config.data.label_pattern='(.+)_\\d+'",
        )
    return split_source(found, data, model)
