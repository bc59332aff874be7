"""Writes and reads shards, which are ArrayRecord files of prepared images.

Worker processes use this module, so it does not import JAX.
"""

import contextlib
import functools
import io
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from jaxtyping import UInt8
from PIL import Image

from cond_attention.data.pixels.crops import to_pixels
from cond_attention.data.pixels.images import open_image
from cond_attention.data.records import GroundTruth, Piece, Record, RecordFormat, content_hash
from cond_attention.errors import InputError
from cond_attention.storage.files import atomic_path, write_atomically

RecordAddress = tuple[str, int]  # A shard's path, and a record's position in that shard.
# The lists in a shard's listing. "problems" and "excused" hold messages about the records that were
# left out: "excused" for those with a `skip_reason`, and "problems" for the others.
COLUMNS = (
    "names",
    "ids",
    "texts",
    "truths",
    "identities",
    "contents",
    "sizes",
    "problems",
    "excused",
)


@functools.cache
def features(record_format: RecordFormat) -> Any:
    """Returns the TFDS features of a record: raw pixels of a fixed shape, or a file's bytes."""
    image = tfds.features.Tensor(shape=(), dtype=np.str_)
    if record_format.shape:
        image = tfds.features.Tensor(
            shape=(*record_format.shape, 3), dtype=np.uint8, encoding="bytes"
        )
    return tfds.features.FeaturesDict({"image": image})


def listing_path(shard: Path) -> Path:
    """Returns the path of the JSON file with the names and labels of a shard's images.

    That file is written last, so its presence shows that the shard is complete.
    """
    return shard.with_suffix(".json")


def write_shard(record_format: RecordFormat, job: tuple[Piece, Path]) -> None:
    """Writes one piece's images to a shard, and then the shard's listing.

    A record that cannot be used is left out, and the reason is saved in the listing.
    """
    piece, shard = job
    listing: dict[str, list[Any]] = {column: [] for column in COLUMNS}
    with atomic_path(shard) as partial:
        writer = ArrayRecordWriter(os.fspath(partial), "group_size:1,uncompressed")
        for record in piece.records():
            try:
                picture = record.picture(record_format.crop)
                size = record.checked_size(picture.size, record_format)
            except InputError as error:
                column = "excused" if record.skip_reason else "problems"
                listing[column].append(f"{error}{record.skip_reason}")
                continue
            content = record.encoded()
            stored = _stored_image(record_format, record, picture, content)
            writer.write(features(record_format).serialize_example({"image": stored}))
            listing["names"].append(record.name)
            listing["ids"].append(record.id)
            listing["texts"].append(record.texts)
            listing["identities"].append(_identity(record, content))
            listing["contents"].append(record.content or content_hash(content))
            listing["sizes"].append(size)
            if record_format.labelled and record_format.crop == "none":
                listing["truths"].append(
                    GroundTruth(picture.size, record.box, record.digits, record.regions)
                )
        writer.close()
    write_atomically(listing_path(shard), json.dumps(listing))


def _stored_image(
    record_format: RecordFormat, record: Record, picture: Image.Image, content: bytes
) -> np.ndarray | bytes:
    """Returns what to store for an image: resized pixels, or the bytes of an image file."""
    if record_format.shape:
        return to_pixels(picture, *record_format.shape)
    if isinstance(record.image, Image.Image) or (record.box and record_format.crop != "none"):
        encoded = io.BytesIO()
        picture.save(encoded, "PNG", compress_level=1)
        return encoded.getvalue()
    return content


def _identity(record: Record, content: bytes) -> str:
    """Returns a hash of a record's file name, labels, box and image content.

    Stored outcomes of the results tables include a hash of these values, so they must be the same
    in every release.
    """
    box = record.box and [float(side) for side in record.box]
    row = json.dumps([Path(record.name).name, record.texts, box])
    return content_hash(row.encode() + content)


def read_stored(record_format: RecordFormat, address: RecordAddress) -> Any:
    """Reads one stored image, as raw pixels or as the bytes of a file.

    The shard is closed afterwards, because a data set may have more shards than a process may have
    open files.
    """
    path, position = address
    options = "readahead_buffer_size:0,max_parallelism:0"
    reader = ArrayRecordReader(path, options, file_reader_buffer_size=2**15)
    try:
        [example] = reader.read([position])
    except (RuntimeError, IndexError) as error:  # Each record has a checksum.
        raise InputError(
            f"{path} is damaged; remove the folder {Path(path).parent}, and any copy of it in a "
            "bucket, and run again to prepare it anew."
        ) from error
    finally:
        with contextlib.suppress(RuntimeError):  # Closing repeats the error of a failed read.
            reader.close()
    return features(record_format).deserialize_example_np(example)["image"]


def read_pixels(
    record_format: RecordFormat, shape: tuple[int, int], addresses: Sequence[RecordAddress]
) -> UInt8[np.ndarray, "batch height width 3"]:
    """Reads a batch of images. Those that are stored as files are resized to `shape`."""
    stored = (read_stored(record_format, address) for address in addresses)
    return np.stack(
        [image if record_format.shape else to_pixels(open_image(image), *shape) for image in stored]
    )
