"""An ArrayRecord copy of TFDS's own `coco_captions`, which has the Karpathy split."""

from collections.abc import Iterator
from pathlib import Path

import tensorflow_datasets as tfds
from tensorflow_datasets.core.example_parser import ExampleParserNp

from cond_attention.data.coco import KARPATHY_SPLITS
from cond_attention.data.records import Record, Source, Split, digest, stamp
from cond_attention.errors import InputError


def find_source(path: Path) -> Source | None:
    """`path` is the version's folder, or one above it, up to TFDS's data folder."""
    above = ("", "*/", "2014/*/", "coco_captions/2014/*/")
    found = [info for prefix in above for info in sorted(path.glob(f"{prefix}features.json"))]
    if not found:
        return None
    folder = found[-1].parent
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

    # Parsed but not decoded, an image stays the bytes of its file.
    raw = tfds.decode.DeserializeMethod.RAW_BYTES
    parser = ExampleParserNp(builder.info.features.get_serialized_info())

    def open_split(split: str) -> Split:
        parts = [p for p in builder.info.splits if KARPATHY_SPLITS.get(p) == split]

        def records() -> Iterator[Record]:
            for part in sorted(parts):
                for stored in builder.as_data_source(part, deserialize_method=raw):
                    example = parser.parse_example(stored)
                    captions = tuple(text.decode() for text in example["captions"]["text"])
                    name = example["image/filename"].decode()
                    yield Record(name, captions, None, example["image"], int(example["image/id"]))

        size = sum(builder.info.splits[part].num_examples for part in parts)
        return Split(size, records, digest(map(stamp, folder.iterdir())))

    return open_split
