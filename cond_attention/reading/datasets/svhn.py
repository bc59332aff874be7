"""SVHN format 1 (Netzer et al. 2011): whole photos, with labels and boxes in digitStruct.mat."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

from cond_attention.data.contents import contents
from cond_attention.data.fetching.archives import unpacked
from cond_attention.data.records import Piece, Record, Source, Split, chunks, digest
from cond_attention.errors import InputError
from cond_attention.reading.datasets.digit_struct import count_entries, read_entries

PARTS = ("train", "test", "extra")
_LABELS = "digitStruct.mat"
_PIECE_SIZE = 1024  # Records per shard. It is above the default, as the images are small.


def find_parts(path: Path) -> dict[str, Path]:
    """Returns the folder or archive of each SVHN part (train, test, extra) that is in `path`.

    `path` may also be a single part, which counts as the test part if its name is not one of those.
    """
    name = path.name.removesuffix(".tar.gz")
    if (path / _LABELS).is_file() or (path.is_file() and path.name.endswith(".tar.gz")):
        return {name if name in PARTS else "test": path}
    parts = {}
    for part in PARTS:
        folder, archive = path / part, path / f"{part}.tar.gz"
        if (folder / _LABELS).is_file():
            parts[part] = folder
        elif archive.is_file():
            parts[part] = archive
    if parts:
        for part in PARTS:
            if part not in parts and (path / part).is_dir():
                raise InputError(f"{path / part} has no {_LABELS}; unpack it again or remove it.")
        return parts
    if path.match("*_32x32.mat") or any(path.glob("*_32x32.mat")):
        raise InputError(
            f"{path} is SVHN format 2 (single digits); format 1 is needed: train.tar.gz and "
            "test.tar.gz, which hold whole photos and digitStruct.mat."
        )
    return {}


def svhn_source(parts: dict[str, Path], validation_share: float) -> Source:
    """Returns SVHN's splits. Validation takes evenly spaced entries from `train` and `extra`."""

    def indices(split: str, count: int) -> Iterator[int]:
        for index in range(count):
            held_out = math.ceil(index * validation_share) < math.ceil(
                (index + 1) * validation_share
            )
            if split == "test" or held_out == (split == "validation"):
                yield index

    @functools.cache
    def open_part(part: str) -> tuple[Path, int, str, int]:
        """Returns the part's folder, its number of entries, and the hash and size of its files."""
        folder = unpacked(parts[part]) if parts[part].is_file() else parts[part]
        count = count_entries(folder / _LABELS)
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
        files = contents(chunks([f"{folder}/{name}" for name in names]), f"Checking {part}")
        return folder, count, digest([(names, files)]), sum(group.bytes for group in files)

    def pieces(split: str, part: str) -> Iterator[Piece]:
        folder, count, files_hash, total_bytes = open_part(part)
        for chunk in chunks(list(indices(split, count)), _PIECE_SIZE):
            records = functools.partial(_records, part, folder, chunk)
            fingerprint = digest([(part, files_hash, chunk)])
            yield Piece(len(chunk), records, fingerprint, total_bytes * len(chunk) // count)

    def open_split(split: str) -> Split:
        names = ("test",) if split == "test" else ("train", "extra")
        return Split([piece for part in names if part in parts for piece in pieces(split, part)])

    return Source(open_split, f"SVHN's {', '.join(parts)}")


def _records(part: str, folder: Path, indices: list[int]) -> Iterator[Record]:
    for name, text, box, digits in read_entries(folder / _LABELS, indices):
        yield Record(f"{part}/{name}", (text,), box, str(folder / name), digits=digits)
