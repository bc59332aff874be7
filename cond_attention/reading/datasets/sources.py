"""Recognises what kind of data a reader's config points to."""

from collections.abc import Sequence

from ml_collections import ConfigDict

from cond_attention.data import labelled_folder
from cond_attention.data.records import Source, Split, generated_source
from cond_attention.data.sources import data_folder, divided
from cond_attention.reading.datasets import svhn
from cond_attention.reading.datasets.rendered import house_number


def open_data(data: ConfigDict, trained_on: Sequence[str]) -> Source:
    own, extra = _own(data, trained_on), generated_source(house_number, data.extra_rendered)
    return lambda split: Split(
        own(split).pieces + (extra(split).pieces if split == "train" else [])
    )


def _own(data: ConfigDict, trained_on: Sequence[str]) -> Source:
    if not data.path and data.rendered:
        return generated_source(house_number, data.rendered)
    urls = [f"{data.url.rstrip('/')}/{part}.tar.gz" for part in svhn.PARTS]
    path = data_folder(data, "SVHN", urls, "demo")
    if listing := labelled_folder.find_listing(path, gather=False):
        return divided(listing, data, trained_on)
    return svhn.svhn_source(svhn.find_parts(path), data.validation_share)
