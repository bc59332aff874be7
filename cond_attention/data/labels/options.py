"""The settings that control how label files are read."""

from typing import NamedTuple

from ml_collections import ConfigDict

from cond_attention.data.labels.columns import Columns
from cond_attention.storage.spec import Spec


class Options(NamedTuple):
    columns: Columns
    encoding: str
    label_pattern: str
    skip_bad: bool
    split_by_folder: bool
    merge_captions: bool  # The rows of one image become one record with several captions.
    whole_images: bool = False  # The rows of one image become one record with several regions.


def table_options(
    data: ConfigDict, model: Spec | None, merge_captions: bool = False, label_pattern: str = ""
) -> Options:
    """Returns the options for reading label files, from the data config.

    `model` is a trained model that is to be scored on the data. With `merge_captions`, the rows
    of one image become one record with several captions.
    """
    columns = Columns(data.columns, optional=bool(model))
    return Options(
        columns,
        data.encoding,
        label_pattern,
        data.skip_bad,
        data.split_by != "path",
        merge_captions,
    )
