"""Reads an ArrayRecord copy of TFDS's `coco_captions`, which has the Karpathy split."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds
from array_record.python.array_record_data_source import ArrayRecordDataSource
from tensorflow_datasets.core.example_parser import ExampleParserNp

from cond_attention.captioning.datasets.coco import KARPATHY_SPLITS, with_skip_reason
from cond_attention.data.contents import contents
from cond_attention.data.records import Piece, Record, Source, Split
from cond_attention.errors import InputError


def find_source(path: Path) -> Source | None:
    """Returns the TFDS data set at `path`, or None if there is none.

    `path` is the version's folder or any folder above it, up to TFDS's data folder.
    """
    prefixes = ("", "*/", "2014/*/", "coco_captions/2014/*/")
    feature_files = [
        info for prefix in prefixes for info in sorted(path.glob(f"{prefix}features.json"))
    ]
    if not feature_files:
        return None
    folder = feature_files[-1].parent
    try:
        builder = tfds.builder_from_directory(folder)
    except (ValueError, OSError, KeyError) as error:
        raise InputError(
            f"{folder} is no whole TFDS data set ({error}); build it again."
        ) from error
    if "captions" not in builder.info.features or not any(folder.glob("*.array_record*")):
        raise InputError(
            f"{folder} is not coco_captions in ArrayRecord format; build it with "
            "--file_format=array_record, or give COCO's own files."
        )

    def open_split(split: str) -> Split:
        parts = sorted(p for p in builder.info.splits if KARPATHY_SPLITS.get(p) == split)
        shards = [shard for part in parts for shard in builder.info.splits[part].file_instructions]
        files = contents([[shard.filename] for shard in shards], f"Checking {split}")
        feature_specs = builder.info.features.get_serialized_info()
        return Split(
            [
                Piece(
                    shard.take,
                    functools.partial(_records, feature_specs, shard.filename),
                    file.fingerprint,
                    file.bytes,
                )
                for shard, file in zip(shards, files, strict=True)
            ]
        )

    return Source(open_split, "TFDS's coco_captions")


def _records(feature_specs: Any, shard: str) -> Iterator[Record]:
    """Yields the records of a shard. Images are not decoded, and stay the bytes of their files."""
    parser = ExampleParserNp(feature_specs)
    with ArrayRecordDataSource(shard) as examples:
        for index in range(len(examples)):
            example = parser.parse_example(examples[index])
            captions = tuple(text.decode() for text in example["captions"]["text"])
            name = example["image/filename"].decode()
            yield with_skip_reason(
                Record(name, captions, None, example["image"], int(example["image/id"]))
            )
