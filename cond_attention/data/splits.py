"""Divides a list of records into training, validation and test."""

import functools
import os
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from cond_attention.data.contents import contents
from cond_attention.data.records import Piece, Record, Source, Split, chunks, digest, row_hashes
from cond_attention.errors import InputError

Listing = list[tuple[str, Record]]  # Each record with its split, or with "" where none is given.


class LabelledFiles(NamedTuple):
    layout: str
    listing: Listing
    encoding: str = "utf-8"
    twins: Mapping[str, str] = {}  # For each file, the first one that its table's line lists.


def file_key(name: str) -> str:
    return unicodedata.normalize("NFC", os.path.normpath(name))


def with_contents(records: list[Record], title: str) -> list[Record]:
    """Each with its file's hash and size."""
    if all(record.content for record in records):
        return records
    found = contents(chunks([record.origin for record in records]), title)
    files = (file for group in found for file in group.files)
    return [x._replace(content=c, file_bytes=n) for x, (c, n) in zip(records, files, strict=True)]


def assign_splits(
    listing: Listing,
    validation_share: float,
    test_share: float,
    by_content: bool = False,
    twins: Mapping[str, str] = {},
) -> dict[str, str]:
    """The split of each file. Where none is given, a hash of its content or of its path decides.

    So a file keeps its split when others are added, removed or sorted. Files with the same
    twin are views of one text, and stay together.
    """
    given: dict[str, str] = {}
    for split, record in listing:
        if split and given.setdefault(file_key(record.name), split) != split:
            raise InputError(f"{record.origin} is listed in two splits; keep it in one.")
    files = {file_key(record.name): record.content for _, record in listing}
    ranks = {k: int(digest([files[k] if by_content else k]), 16) / 16**16 for k in files}
    ranks = {key: ranks[twins.get(key, key)] for key in ranks}
    splits = dict.fromkeys(ranks, "train") | given
    for split, share, flip in (("test", test_share, 1), ("validation", validation_share, 0)):
        if split in given.values() or not share:
            continue
        # Validation is needed, so it may take files that are marked as training.
        training = [key for key in ranks if splits[key] == "train"]
        free = [key for key in training if key not in given or split != "test"]
        order = {key: abs(flip - ranks[key]) for key in free}
        chosen = [key for key in free if order[key] < share]
        spare = len(training) - (split == "test" and "validation" not in given.values())
        if not 0 < len(chosen) < spare:  # No split is empty, even of a tiny table.
            first = [twins.get(key, key) for key in sorted(free, key=order.__getitem__)[:1]]
            chosen = [key for key in free if twins.get(key, key) in first]
        splits |= dict.fromkeys(chosen, split)
    return splits


def listed_source(
    found: LabelledFiles, splits: dict[str, str] | None, repeats: bool = False
) -> Source:
    """With no splits, every record is test data. `repeats` keeps those of rows outside the test."""
    by_split: dict[str, Listing] = {}
    for given, record in found.listing:
        split = splits[file_key(record.name)] if splits else "test"
        by_split.setdefault(split, []).append((given, record))

    @functools.cache
    def trained() -> frozenset[str]:
        return _known(by_split.get("train", []))

    def open_split(split: str) -> Split:
        listing = by_split.get(split, [])
        records = sorted((record for _, record in listing), key=lambda x: (x.name, x.texts))
        if split == "test" or not repeats:
            records = list({(file_key(x.name), x.texts, x.box): x for x in records}.values())
        pieces = list(map(_piece, chunks(with_contents(records, f"Checking {split}"))))
        drawn = [x for x in listing if x[0] != split] if splits and split != "train" else []
        return Split(pieces, _known(drawn) - trained() if drawn else frozenset())

    return Source(open_split, found.layout, found.encoding)


def _known(listing: Listing) -> frozenset[str]:
    return frozenset(form for _, x in listing for form in row_hashes(x.name, x.texts))


def _piece(records: list[Record]) -> Piece:
    fingerprint = digest([[record._replace(image="") for record in records]])
    size = sum(record.file_bytes for record in records)
    return Piece(len(records), functools.partial(iter, records), fingerprint, size)
