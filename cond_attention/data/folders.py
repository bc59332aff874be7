"""Where data is kept. docs/data.md describes both variables."""

import os
from pathlib import Path

from cond_attention.storage import buckets
from cond_attention.storage.files import Location, absolute, location


def shared_data_dir() -> Location:
    """Where prepared data is kept for all hosts and runs."""
    return location(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")


def data_dir() -> Path:
    """Where data is prepared: the same folder, unless that is a bucket."""
    return buckets.mirror(shared_data_dir())


def scratch_dir() -> Path | None:
    """A local disk that the user named for raw files and caches, which can be made again."""
    return absolute(path) if (path := os.environ.get("COND_ATTENTION_SCRATCH")) else None


def downloads_dir() -> Path:
    return (scratch_dir() or data_dir()) / "downloads"
