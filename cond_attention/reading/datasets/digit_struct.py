"""Reads SVHN's digitStruct.mat, a MATLAB 7.3 (HDF5) file, one entry at a time.

The module uses h5py's low-level calls, which are several times faster on arrays this small.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5r, h5s, h5t

from cond_attention.data.pixels.crops import Box
from cond_attention.errors import InputError

_FIELDS = (b"label", b"left", b"top", b"width", b"height")
# The most characters in a file name or digits in a label. A damaged file may claim any size.
_MAX_VALUES = 4096
_REFERENCE = h5t.py_create(h5py.ref_dtype)
_dataspace = functools.cache(h5s.create_simple)


def count_entries(path: Path) -> int:
    with _open_file(path) as file:
        count = len(file["digitStruct/name"])
        if count > path.stat().st_size:  # Only a damaged file claims more entries than bytes.
            raise ValueError(count)
        return count


def read_entries(
    path: Path, indices: Sequence[int]
) -> Iterator[tuple[str, str, Box, tuple[Box, ...]]]:
    """Yields each entry's file name, its digits, the union of their boxes, and those boxes."""
    with _open_file(path) as file:
        root = file.id
        first = min(indices, default=0)
        stop = max(indices, default=0) + 1
        names, boxes = (file[f"digitStruct/{key}"][first:stop, 0] for key in ("name", "bbox"))
        for index in indices:
            name_dataset = h5r.dereference(names[index - first], root)
            name = _read_values(name_dataset, _count_values(name_dataset))
            group = h5r.dereference(boxes[index - first], root)
            labels, *sides = _read_fields(root, [h5d.open(group, field) for field in _FIELDS])
            digits = tuple(Box(*digit) for _, *digit in zip(labels, *sides, strict=True))
            if not (set(labels) <= set(range(11)) and np.isfinite(sides).all()):
                raise ValueError(labels)
            x, y = min(box.left for box in digits), min(box.top for box in digits)
            right = max(box.left + box.width for box in digits)
            bottom = max(box.top + box.height for box in digits)
            text = "".join(str(int(digit) % 10) for digit in labels)  # Label 10 is the digit 0.
            yield "".join(chr(int(c)) for c in name), text, Box(x, y, right - x, bottom - y), digits


@contextlib.contextmanager
def _open_file(path: Path) -> Iterator[h5py.File]:
    """Opens the file, and turns any error in opening or reading it into an `InputError`."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            # HDF5's cache of object headers would otherwise grow to hundreds of megabytes.
            cache = file.id.get_mdc_config()
            cache.max_size = cache.initial_size = cache.min_size = 2**20
            file.id.set_mdc_config(cache)
            yield file
    except Exception as error:  # A damaged file can raise almost any type of exception.
        raise InputError(
            f"{path} is damaged or not SVHN's MATLAB 7.3 file; unpack or download it again."
        ) from error


def _read_fields(root: Any, fields: list[Any]) -> list[list[float]]:
    """Returns the values of each of an entry's fields, with one value per digit.

    An entry with one digit stores plain values, and one with several stores references to values.
    """
    count = _count_values(fields[0])
    if fields[0].get_type().get_class() != h5t.REFERENCE:
        return [_read_values(field, count) for field in fields]
    references = (_read_values(field, count, h5py.ref_dtype, _REFERENCE) for field in fields)
    return [[_read_values(h5r.dereference(ref, root), 1)[0] for ref in refs] for refs in references]


def _count_values(dataset: Any) -> int:
    """Returns the number of values in an HDF5 dataset, and rejects an implausibly large one."""
    count = dataset.get_space().get_simple_extent_npoints()
    if count > _MAX_VALUES:
        raise ValueError(count)
    return count


def _read_values(
    dataset: Any, count: int, dtype: Any = float, memory_type: Any = h5t.NATIVE_DOUBLE
) -> list[Any]:
    """Reads all the values of an HDF5 dataset, and fails unless there are exactly `count`."""
    values = np.empty(count, dtype)
    dataset.read(_dataspace((count,)), h5s.ALL, values, memory_type)
    return values.tolist()
