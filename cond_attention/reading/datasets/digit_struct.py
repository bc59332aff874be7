"""Reads SVHN's digitStruct.mat, a MATLAB 7.3 (HDF5) file, one entry at a time.

It uses h5py's low-level calls, which are several times faster on arrays this small.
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
_LONGEST = 4096  # Of a name or a number. A damaged file may claim any size.
_REFERENCE = h5t.py_create(h5py.ref_dtype)
_space = functools.cache(h5s.create_simple)


def count_entries(path: Path) -> int:
    with _opened(path) as file:
        if (count := len(file["digitStruct/name"])) > path.stat().st_size:
            raise ValueError(count)
        return count


def read_entries(
    path: Path, indices: Sequence[int]
) -> Iterator[tuple[str, str, Box, tuple[Box, ...]]]:
    """Yields each entry's file name, its digits, the union of their boxes, and those boxes."""
    with _opened(path) as file:
        root, first, stop = file.id, min(indices, default=0), max(indices, default=0) + 1
        names, boxes = (file[f"digitStruct/{key}"][first:stop, 0] for key in ("name", "bbox"))
        for index in indices:
            stored = h5r.dereference(names[index - first], root)
            name = _read(stored, _count(stored))
            group = h5r.dereference(boxes[index - first], root)
            labels, *sides = _fields(root, [h5d.open(group, field) for field in _FIELDS])
            digits = tuple(Box(*digit) for _, *digit in zip(labels, *sides, strict=True))
            if not (set(labels) <= set(range(11)) and np.isfinite(sides).all()):
                raise ValueError(labels)
            x, y = min(box.left for box in digits), min(box.top for box in digits)
            right = max(box.left + box.width for box in digits)
            bottom = max(box.top + box.height for box in digits)
            text = "".join(str(int(digit) % 10) for digit in labels)  # Label 10 is the digit 0.
            yield "".join(chr(int(c)) for c in name), text, Box(x, y, right - x, bottom - y), digits


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            # HDF5's cache of object headers would otherwise grow to hundreds of megabytes.
            cache = file.id.get_mdc_config()
            cache.max_size = cache.initial_size = cache.min_size = 2**20
            file.id.set_mdc_config(cache)
            yield file
    except Exception as error:  # Damage can make an object any kind of thing.
        raise InputError(
            f"{path} is damaged or not SVHN's MATLAB 7.3 file; unpack or download it again."
        ) from error


def _fields(root: Any, fields: list[Any]) -> list[list[float]]:
    """One digit is stored as plain values, and several as references to values."""
    count = _count(fields[0])
    if fields[0].get_type().get_class() != h5t.REFERENCE:
        return [_read(field, count) for field in fields]
    references = (_read(field, count, h5py.ref_dtype, _REFERENCE) for field in fields)
    return [[_read(h5r.dereference(x, root), 1)[0] for x in own] for own in references]


def _count(dataset: Any) -> int:
    if (count := dataset.get_space().get_simple_extent_npoints()) > _LONGEST:
        raise ValueError(count)
    return count


def _read(dataset: Any, count: int, dtype: Any = float, kind: Any = h5t.NATIVE_DOUBLE) -> list[Any]:
    """It fails if there is another number of values."""
    dataset.read(_space((count,)), h5s.ALL, values := np.empty(count, dtype), kind)
    return values.tolist()
