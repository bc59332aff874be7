"""One ArrayRecord file of prepared images: what a worker writes, and reads. It imports no JAX."""

import functools
import io
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from jaxtyping import UInt8
from PIL import Image

from cond_attention.data.coco_files import DAMAGED_AS_PUBLISHED
from cond_attention.data.crops import to_pixels
from cond_attention.data.images import open_image
from cond_attention.data.records import Piece, Record, Truth
from cond_attention.errors import InputError
from cond_attention.storage.files import whole_or_absent, write_atomically

Place = tuple[str, int]  # A shard's path, and a position in it.
COLUMNS = ("names", "ids", "texts", "truths", "problems", "excused")


class Form(NamedTuple):
    """All the settings that change what is stored."""

    crop: str | None = None  # A reader's data.crop. A captioner has none.
    shape: tuple[int, int] | None = None  # Of raw pixels. Without it, a file is stored as it is.

    def stored_bytes(self, piece: Piece) -> int:
        return piece.size * 3 * math.prod(self.shape) if self.shape else piece.file_bytes


@functools.cache
def features(form: Form) -> Any:
    image = tfds.features.Tensor(shape=(), dtype=np.str_)
    if form.shape:
        image = tfds.features.Tensor(shape=(*form.shape, 3), dtype=np.uint8, encoding="bytes")
    return tfds.features.FeaturesDict({"image": image})


def listing_of(shard: Path) -> Path:
    """Has the names and labels of a shard's images. It is written last, and vouches for them."""
    return shard.with_suffix(".json")


def write_shard(form: Form, job: tuple[Piece, Path]) -> None:
    piece, shard = job
    listing: dict[str, list[Any]] = {column: [] for column in COLUMNS}
    with whole_or_absent(shard) as partial:
        writer = ArrayRecordWriter(os.fspath(partial), "group_size:1,uncompressed")
        for record in piece.records():
            try:
                picture = record.picture(form.crop or "none")
                image = _stored(form, record, picture)
            except InputError as error:
                known = os.path.basename(record.name) in DAMAGED_AS_PUBLISHED
                listing["excused" if known else "problems"].append(str(error))
                continue
            writer.write(features(form).serialize_example({"image": image}))
            listing["names"].append(record.name)
            listing["ids"].append(record.id)
            listing["texts"].append(record.texts)
            if form.crop == "none":
                listing["truths"].append(Truth(picture.size, record.box, record.digits))
        writer.close()
    write_atomically(listing_of(shard), json.dumps(listing))


def _stored(form: Form, record: Record, picture: Image.Image) -> np.ndarray | bytes:
    if form.crop and not record.texts[0]:
        raise InputError(f"{record.origin} has an empty label")
    if form.shape:
        return to_pixels(picture, *form.shape)
    if isinstance(record.image, Image.Image):
        picture.save(encoded := io.BytesIO(), "PNG", compress_level=1)
        return encoded.getvalue()
    return record.image if isinstance(record.image, bytes) else Path(record.image).read_bytes()


def read_stored(form: Form, place: Place) -> Any:
    """No shard stays open: a data set has more of them than a process may have descriptors."""
    path, position = place
    options = "readahead_buffer_size:0,max_parallelism:0"
    reader = ArrayRecordReader(path, options, file_reader_buffer_size=2**15)
    try:
        [example] = reader.read([position])
    finally:
        reader.close()
    return features(form).deserialize_example_np(example)["image"]


def read_pixels(
    form: Form, shape: tuple[int, int], places: Sequence[Place]
) -> UInt8[np.ndarray, "batch height width 3"]:
    stored = (read_stored(form, place) for place in places)
    return np.stack([x if form.shape else to_pixels(open_image(x), *shape) for x in stored])
