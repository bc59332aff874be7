"""Reads SVHN's digitStruct.mat, a MATLAB 7.3 (HDF5) file, one entry at a time."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from cond_attention.data.crops import Box
from cond_attention.errors import InputError


def count_entries(path: Path) -> int:
    with _opened(path) as file:
        return file["digitStruct/name"].size


def read_entries(
    path: Path, indices: Iterable[int]
) -> Iterator[tuple[str, str, Box, tuple[Box, ...]]]:
    """Yields each entry's file name, its digits, the union of their boxes, and those boxes."""
    with _opened(path) as file:
        names, boxes = file["digitStruct/name"], file["digitStruct/bbox"]
        for index in indices:
            name = _read(h5py.h5r.dereference(names[index, 0], file.id), np.uint16)
            group = h5py.h5r.dereference(boxes[index, 0], file.id)
            label, left, top, width, height = (
                _field(file, h5py.h5d.open(group, field))
                for field in (b"label", b"left", b"top", b"width", b"height")
            )
            x, y = float(left.min()), float(top.min())
            box = Box(x, y, float((left + width).max()) - x, float((top + height).max()) - y)
            text = "".join(str(int(digit) % 10) for digit in label)  # Label 10 is the digit 0.
            digits = np.column_stack([left, top, width, height]).tolist()
            yield "".join(map(chr, name)), text, box, tuple(Box(*digit) for digit in digits)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            # HDF5's cache of object headers would otherwise grow to hundreds of megabytes.
            cache = file.id.get_mdc_config()
            cache.max_size = cache.initial_size = cache.min_size = 2**20
            file.id.set_mdc_config(cache)
            yield file
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged or not SVHN's MATLAB 7.3 file; unpack or download it again."
        ) from error


def _field(file: h5py.File, dataset: Any) -> np.ndarray:
    """One digit is stored as a plain value, and several as references to values."""
    if dataset.get_type().get_class() != h5py.h5t.REFERENCE:
        return _read(dataset, np.float64)
    parts = [h5py.h5r.dereference(ref, file.id) for ref in _read(dataset, h5py.ref_dtype)]
    return np.concatenate([_read(part, np.float64) for part in parts])


def _read(dataset: Any, dtype: Any) -> np.ndarray:
    """h5py's low-level read, several times faster than its `Dataset` on arrays this small."""
    values = np.empty(dataset.shape, dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values.ravel()
