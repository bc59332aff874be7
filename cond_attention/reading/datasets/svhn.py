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
_PIECE_SIZE = 1024  # The images are small.


def find_parts(path: Path) -> dict[str, Path]:
    """The parts in a folder, each unpacked or as its archive; or the one part that `path` is."""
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
    for part in PARTS if parts else ():
        if part not in parts and (path / part).is_dir():
            raise InputError(f"{path / part} has no {_LABELS}; unpack it again or remove it.")
    if parts:
        return parts
    if path.match("*_32x32.mat") or any(path.glob("*_32x32.mat")):
        raise InputError(
            f"{path} is SVHN format 2 (single digits); format 1 is needed: train.tar.gz and "
            "test.tar.gz, which hold whole photos and digitStruct.mat."
        )
    return {}


def svhn_source(parts: dict[str, Path], validation_share: float) -> Source:
    """Training and validation share `train` and `extra`; validation takes evenly spaced entries."""

    def indices(split: str, count: int) -> Iterator[int]:
        for index in range(count):
            held_out = math.ceil(index * validation_share) < math.ceil(
                (index + 1) * validation_share
            )
            if split == "test" or held_out == (split == "validation"):
                yield index

    @functools.cache
    def opened(part: str) -> tuple[Path, int, str, int]:
        """The part's folder, its number of entries, and the hash and size of its files."""
        folder = unpacked(parts[part]) if parts[part].is_file() else parts[part]
        count = count_entries(folder / _LABELS)
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
        files = contents(chunks([f"{folder}/{name}" for name in names]), f"Checking {part}")
        return folder, count, digest([(names, files)]), sum(group.bytes for group in files)

    def pieces(split: str, part: str) -> Iterator[Piece]:
        folder, count, files, size = opened(part)
        for some in chunks(list(indices(split, count)), _PIECE_SIZE):
            records = functools.partial(_records, part, folder, some)
            yield Piece(
                len(some), records, digest([(part, files, some)]), size * len(some) // count
            )

    def open_split(split: str) -> Split:
        wanted = ("test",) if split == "test" else ("train", "extra")
        return Split([piece for part in wanted if part in parts for piece in pieces(split, part)])

    return Source(open_split, f"SVHN's {', '.join(parts)}")


def _records(part: str, folder: Path, indices: list[int]) -> Iterator[Record]:
    for name, text, box, digits in read_entries(folder / _LABELS, indices):
        yield Record(f"{part}/{name}", (text,), box, str(folder / name), digits=digits)
