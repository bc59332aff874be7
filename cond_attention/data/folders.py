"""The folders where data is stored. docs/data.md describes the two environment variables."""

import os
from pathlib import Path

from cond_attention.storage import buckets
from cond_attention.storage.files import Location, absolute, location


def shared_data_dir() -> Location:
    """Returns the folder or bucket that holds prepared data for all hosts and runs."""
    return location(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")


def data_dir() -> Path:
    """Returns the folder where data is prepared: `shared_data_dir`, or a bucket's local mirror."""
    return buckets.mirror(shared_data_dir())


def scratch_dir() -> Path | None:
    """Returns the local folder for raw files and caches, if the user named one.

    Everything in that folder can be recreated.
    """
    path = os.environ.get("COND_ATTENTION_SCRATCH")
    return absolute(path) if path else None


def downloads_dir() -> Path:
    return (scratch_dir() or data_dir()) / "downloads"
