"""Reads scene-text papers' LMDB sets, with keys image-000000001, label-000000001, num-samples."""

import importlib.util
import json
import shutil
from pathlib import Path
from typing import Any

from cond_attention.data.fetching.archives import unpacked
from cond_attention.data.labels.label_table import Row, label
from cond_attention.data.labels.text_files import decoded
from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.runtime.workers import run_in_subprocess
from cond_attention.storage.files import check_space

LMDB_FILE = "data.mdb"
_LABELS = "labels.json"


def read_lmdb(file: Path, encoding: str) -> tuple[list[Row], Path]:
    """Returns an LMDB set's rows, and the folder that its images are unpacked into."""
    if not importlib.util.find_spec("lmdb"):
        raise InputError(f"{file} needs lmdb: pip install '.[lmdb]' in the checkout.")
    folder = unpacked(file, _unpack)
    rows = []
    try:
        labels = json.loads((folder / _LABELS).read_bytes())
    except (FileNotFoundError, ValueError):
        note(f"{folder} is damaged, and is unpacked again.")
        shutil.rmtree(folder)
        labels = json.loads((unpacked(file, _unpack) / _LABELS).read_bytes())
    for number, content in enumerate(labels, start=1):
        text, used_encoding = decoded(
            content.encode("latin-1"), encoding, f"{file}'s label {number}"
        )
        rows.append(Row(f"image-{number:09}", label(text), "", None, file, number, used_encoding))
    return rows, folder


def _unpack(file: Path, folder: Path) -> None:
    """Unpacks an LMDB set in a subprocess, because LMDB can crash on a damaged file."""
    check_space(folder, min(file.stat().st_size, 512 * file.stat().st_blocks), f"Unpacking {file}")
    if not run_in_subprocess(_copy_out, (file, folder)):
        raise InputError(
            f"{file} is damaged, or lacks one of the keys num-samples, image-000000001 and "
            "label-000000001 onwards; copy or make it again."
        )


def _copy_out(job: tuple[Path, Path]) -> bool:
    """Writes an LMDB set's images and labels into a folder, and returns whether that succeeded.

    Labels are saved as Latin-1, which preserves their bytes for `read_lmdb` to decode.
    """
    import lmdb

    file, folder = job
    labels = []
    try:
        with lmdb.open(str(file), subdir=False, readonly=True, lock=False) as database:
            entries: Any = database.begin()  # A missing key gives None.
            for number in range(1, int(entries.get(b"num-samples")) + 1):
                labels.append(entries.get(b"label-%09d" % number).decode("latin-1"))
                (folder / f"image-{number:09}").write_bytes(entries.get(b"image-%09d" % number))
    except (lmdb.Error, AttributeError, TypeError, ValueError, MemoryError):
        return False
    (folder / _LABELS).write_text(json.dumps(labels))
    return bool(labels)
