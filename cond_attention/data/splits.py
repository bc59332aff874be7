"""Divides a list of records into training, validation and test."""

import functools
import os
import unicodedata

from cond_attention.data.contents import Content, contents
from cond_attention.data.records import Piece, Record, Source, Split, digest, stretches
from cond_attention.errors import InputError

Listing = list[tuple[str, Record]]  # Each record with its split, or with "" where none is given.


def file_key(name: str) -> str:
    return unicodedata.normalize("NFC", os.path.normpath(name))


def assign_splits(listing: Listing, validation_share: float, test_share: float) -> dict[str, str]:
    """The split of each file. Where none is given, a hash of the file's name decides.

    So a file keeps its split when others are added, removed or sorted.
    """
    given: dict[str, str] = {}
    for split, record in listing:
        if split and given.setdefault(file_key(record.name), split) != split:
            raise InputError(f"{record.origin} is listed in two splits; keep it in one.")
    keys = (file_key(record.name) for _, record in listing)
    ranks = {key: int(digest([key]), 16) / 16**16 for key in keys}
    splits = dict.fromkeys(ranks, "train") | given
    for split, share, flip in (("test", test_share, 1), ("validation", validation_share, 0)):
        if split in given.values() or not share:
            continue
        # Validation is needed, so it may take files that are marked as training.
        free = [k for k in ranks if splits[k] == "train" and (k not in given or split != "test")]
        order = {key: abs(flip - ranks[key]) for key in free}
        chosen = [key for key in free if order[key] < share]
        for key in chosen or sorted(free, key=order.__getitem__)[:1]:  # Never empty, even if tiny.
            splits[key] = split
    return splits


def listed_source(listing: Listing, splits: dict[str, str] | None) -> Source:
    """With no splits, every record is test data."""

    def open_split(split: str) -> Split:
        chosen = [
            r for _, r in listing if (splits[file_key(r.name)] if splits else "test") == split
        ]
        chosen.sort(key=lambda record: (record.name, record.texts))
        groups = stretches(chosen)
        files = contents([[r.origin for r in group] for group in groups], f"Checking {split}")
        return Split(list(map(_piece, groups, files)))

    return open_split


def _piece(records: list[Record], files: Content) -> Piece:
    fingerprint = digest([([r._replace(image="") for r in records], files.fingerprint)])
    return Piece(len(records), functools.partial(iter, records), fingerprint, files.bytes)
