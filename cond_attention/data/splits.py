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
    """The records found in a folder or table, before their splits are assigned."""

    layout: str
    listing: Listing
    encoding: str = "utf-8"
    # One line of a table may list several images of the same text. This maps each file to the first
    # file on its line.
    first_in_group: Mapping[str, str] = {}
    is_model_labelled: bool = False  # The labels are the output of `predict`.


def file_key(name: str) -> str:
    """Returns a path in a normal form, so that different spellings of it compare equal."""
    return unicodedata.normalize("NFC", os.path.normpath(name))


def with_contents(records: list[Record], title: str) -> list[Record]:
    """Returns the records with their files' content hashes and sizes filled in."""
    if all(record.content for record in records):
        return records
    groups = contents(chunks([record.origin for record in records]), title)
    files = (file for group in groups for file in group.files)
    return [
        record._replace(content=content, file_bytes=size)
        for record, (content, size) in zip(records, files, strict=True)
    ]


def hash_rank(key: str) -> float:
    """Returns a file's rank in [0, 1). Validation takes the lowest ranks, and test the highest."""
    return int(digest([key]), 16) / 16**16


def assign_splits(
    listing: Listing,
    validation_share: float,
    test_share: float,
    by_content: bool = False,
    first_in_group: Mapping[str, str] = {},
) -> dict[str, str]:
    """Returns the split of each file, by `file_key`.

    Where the listing gives no split, a hash of the file's content or path decides. So a file keeps
    its split when other files are added, removed or reordered. Files with the same entry in
    `first_in_group` show the same text, and stay together.
    """
    given: dict[str, str] = {}
    for split, record in listing:
        if split and given.setdefault(file_key(record.name), split) != split:
            raise InputError(f"{record.origin} is listed in two splits; keep it in one.")
    content_hashes = {file_key(record.name): record.content for _, record in listing}
    ranks = {key: hash_rank(content_hashes[key] if by_content else key) for key in content_hashes}
    ranks = {key: ranks[first_in_group.get(key, key)] for key in ranks}
    splits = dict.fromkeys(ranks, "train") | given
    for split, share, end in (("test", test_share, 1), ("validation", validation_share, 0)):
        if split in given.values() or not share:
            continue
        # A run needs validation data, so that split may take files that are marked as training.
        training = [key for key in ranks if splits[key] == "train"]
        candidates = [key for key in training if key not in given or split != "test"]
        distance = {key: abs(end - ranks[key]) for key in candidates}
        chosen = [key for key in candidates if distance[key] < share]
        available = len(training) - (split == "test" and "validation" not in given.values())
        # In a tiny table the hash may choose no file, or so many that another split is left empty.
        # Then only the nearest file's group is taken.
        if not 0 < len(chosen) < available:
            nearest = [
                first_in_group.get(key, key)
                for key in sorted(candidates, key=distance.__getitem__)[:1]
            ]
            chosen = [key for key in candidates if first_in_group.get(key, key) in nearest]
        splits |= dict.fromkeys(chosen, split)
    return splits


def listed_source(
    files: LabelledFiles, splits: dict[str, str] | None, keep_repeats: bool = False
) -> Source:
    """Returns a data set with each record in the split that `splits` gives for its file.

    Without `splits`, every record is test data. Duplicate rows are dropped, but `keep_repeats`
    keeps them outside the test split.
    """
    by_split: dict[str, Listing] = {}
    for given_split, record in files.listing:
        split = splits[file_key(record.name)] if splits else "test"
        by_split.setdefault(split, []).append((given_split, record))

    @functools.cache
    def training_hashes() -> frozenset[str]:
        return _all_row_hashes(by_split.get("train", []))

    def open_split(split: str) -> Split:
        listing = by_split.get(split, [])
        records = sorted(
            (record for _, record in listing), key=lambda record: (record.name, record.texts)
        )
        if split == "test" or not keep_repeats:
            unique = {
                (file_key(record.name), record.texts, record.box): record for record in records
            }
            records = list(unique.values())
        pieces = list(map(_piece, chunks(with_contents(records, f"Checking {split}"))))
        assigned = (
            [entry for entry in listing if entry[0] != split] if splits and split != "train" else []
        )
        return Split(
            pieces, _all_row_hashes(assigned) - training_hashes() if assigned else frozenset()
        )

    return Source(open_split, files.layout, files.encoding)


def _all_row_hashes(listing: Listing) -> frozenset[str]:
    return frozenset(
        row_hash for _, record in listing for row_hash in row_hashes(record.name, record.texts)
    )


def _piece(records: list[Record]) -> Piece:
    fingerprint = digest([[record._replace(image="") for record in records]])
    size = sum(record.file_bytes for record in records)
    return Piece(len(records), functools.partial(iter, records), fingerprint, size)
