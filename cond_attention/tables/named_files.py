"""Hashes the files that a config names, since their content affects a run as its settings do."""

import contextlib
import os

from ml_collections import ConfigDict

from cond_attention.data.contents import folder_hash
from cond_attention.errors import InputError
from cond_attention.storage.files import absolute
from cond_attention.storage.models import read_model
from cond_attention.storage.trees import checksum
from cond_attention.tasks import task_for


def named_files(config: ConfigDict) -> list[object]:
    """Returns a hash for each file or folder that a setting names, other than the data set."""
    hashes: list[object] = []
    if config.init_from:  # Only the model is hashed, and not a workdir's logs or reports.
        with contextlib.suppress(InputError):  # The row fails with that error when it is run.
            spec, weights = read_model(config.init_from)
            hashes.append((checksum(weights), spec.vocabulary))
    paths = task_for(config).input_paths()
    paths += [value for key, value in config.model.items() if key != "name" and _is_file(value)]
    # A name on the model hub has no hash.
    return hashes + list(filter(None, (folder_hash(absolute(path)) for path in paths if path)))


def _is_file(value: object) -> bool:
    """Returns whether a value is the path of a file, as a field of a user's model may be."""
    return isinstance(value, str) and os.path.isfile(os.path.expanduser(value))
