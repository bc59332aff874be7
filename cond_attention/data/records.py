"""The common form of every data set before it is prepared, and the hashes that identify it."""

import functools
import hashlib
import inspect
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from cond_attention.data.pixels.crops import Box, Size, crop
from cond_attention.data.pixels.images import open_image
from cond_attention.errors import InputError, suggest

SPLITS = ("train", "validation", "test")
PIECE_SIZE = 256  # The default number of records in a `Piece`, and so in a shard.
Labels = Sequence[Sequence[str]]  # For each image, its single label or its captions.
Items = TypeVar("Items", list, range)


class TextRegion(NamedTuple):
    """One of the texts of a whole image."""

    text: str  # This is empty if the labels mark the region as unreadable.
    corners: Sequence[Sequence[float]]  # Four points, clockwise from the top left of the text.


class Record(NamedTuple):
    """One image with its labels.

    Its `repr`, with the field names, goes into the fingerprints of prepared data.
    """

    name: str
    texts: tuple[str, ...]  # A reader's single label, or any number of captions.
    box: Box | None
    image: str | bytes | Image.Image  # A path, a file's content, or a decoded image.
    id: int | str = ""  # The image's ID in a COCO results file.
    digits: tuple[Box, ...] = ()  # Each character's box, where the data has them.
    skip_reason: str = ""  # If set, why a damaged file is skipped instead of being an error.
    content: str = ""  # The `content_hash` of the image file, once it has been computed.
    file_bytes: int = 0
    # The texts of a whole image. Its label is then all of them, with a line for each.
    regions: tuple[TextRegion, ...] = ()

    @property
    def origin(self) -> str:
        """Returns what messages call this record: its path if it has one, or else its name."""
        return self.image if isinstance(self.image, str) else self.name

    def picture(self, crop_mode: str) -> Image.Image:
        """Decodes the image, and crops it to the record's box as `crop_mode` says."""
        image = open_image(self.image, self.name)
        try:
            return crop(image, self.box, crop_mode)
        except InputError as error:
            raise InputError(f"{self.origin} {error}") from None

    def encoded(self) -> bytes:
        """Returns the bytes of the image file, or the raw pixels of an already decoded image."""
        if isinstance(self.image, Image.Image):
            return self.image.tobytes()
        return self.image if isinstance(self.image, bytes) else Path(self.image).read_bytes()

    def checked_size(self, size: Size, record_format: "RecordFormat") -> Size:
        """Returns the size of the box if the image is cropped to it, and otherwise `size`.

        It also raises an error if the label is empty and the format does not allow that.
        """
        if record_format.labelled and not (self.texts[0] or record_format.no_text):
            raise InputError(
                f"{self.origin} has an empty label (if that means no text, set data.no_text=True)"
            )
        cropped = self.box if record_format.crop != "none" else None
        return (round(cropped.width), round(cropped.height)) if cropped else size


class GroundTruth(NamedTuple):
    """The size of an uncropped photo, and the true boxes of its text and characters."""

    size: Size
    box: Box | None
    digits: Sequence[Box]
    regions: Sequence[TextRegion] = ()


class Piece(NamedTuple):
    """A chunk of a split, which one worker process turns into one shard.

    It is pickled to be sent to that process.
    """

    size: int
    records: Callable[[], Iterator[Record]]
    fingerprint: str  # A hash of the labels and the images' content, wherever the data is stored.
    file_bytes: int = 0  # The approximate total size of the image files.


class RecordFormat(NamedTuple):
    """All the settings that affect how a record is stored."""

    crop: str = "none"
    shape: tuple[int, int] | None = None  # Height and width of stored pixels; None stores the file.
    labelled: bool = False  # Each record needs one label, and an uncropped one keeps its boxes.
    no_text: bool = False  # The label may be empty, which means that the image has no text.
    whole_images: bool = False  # The rows of one image make one record, with a region for each.


class Split(NamedTuple):
    """The records of one split, in pieces that can be read in parallel."""

    pieces: list[Piece]
    # The `row_hashes` of the held-out rows that were assigned to this split by a hash rather than
    # by the data itself, except those that are also in the training split.
    hash_assigned_rows: frozenset[str] = frozenset()

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @property
    def fingerprint(self) -> str:
        return digest(enumerate(piece.fingerprint for piece in self.pieces))

    def records(self) -> Iterator[Record]:
        return itertools.chain.from_iterable(piece.records() for piece in self.pieces)


class Source(NamedTuple):
    """A raw data set, whose splits are opened on demand."""

    open: Callable[[str], Split]  # Opens the named split, reading only the files that it needs.
    layout: str  # A description of the data's layout, for the user.
    encoding: str = ""  # The text encoding of the label files, if there are any.


def split_name(split: str) -> str:
    """Returns the full name of a split, accepting "val" and rejecting unknown names."""
    if split not in (*SPLITS, "val"):
        raise InputError(f"There is no split {split!r}; {suggest(split, SPLITS)}")
    return "validation" if split == "val" else split


def synthetic_source(
    draw: Callable[[str, np.random.Generator], Record], count: int, materials: str = ""
) -> Source:
    """Returns a data set of synthetic images, each rendered by `draw(name, rng)`.

    It has `count` training images, and a twelfth as many each for validation and test. `materials`
    is a hash of any files that `draw` uses.
    """
    module = sys.modules[getattr(draw, "func", draw).__module__]
    # The renderer's source code is part of the fingerprint, since other code gives other images.
    code = inspect.getsource(module) + materials

    def records(split: str, indices: range) -> Iterator[Record]:
        for index in indices:
            yield draw(f"{split}/{index}", np.random.default_rng([SPLITS.index(split), index]))

    def piece(split: str, indices: range) -> Piece:
        fingerprint = digest([(code, split, indices)])
        return Piece(len(indices), functools.partial(records, split, indices), fingerprint)

    def open_split(split: str) -> Split:
        indices = range(count if split == "train" else max(count // 12, 1))
        return Split([piece(split, chunk) for chunk in chunks(indices)])

    return Source(open_split, "synthetic images")


def digest(items: Iterable[object]) -> str:
    """Returns a hash of the items' `repr`s that ignores their order, using constant memory."""
    total = sum(int.from_bytes(hashlib.sha256(repr(item).encode()).digest()) for item in items)
    return f"{total % 16**16:016x}"


def row_hash(name: str, texts: Sequence[str]) -> str:
    """Returns a hash of a file's base name and its labels."""
    return digest([(Path(name).name, tuple(texts))])


def row_hashes(name: str, texts: Sequence[str]) -> tuple[str, str]:
    """Returns a row's hash with the file extension, and its hash without the extension.

    Models stored by early releases have the first form in their sample of training rows.
    """
    return row_hash(name, texts), row_hash(os.path.splitext(name)[0], texts)


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def image_hash(content: str, texts: Sequence[str]) -> str:
    """Returns a file's `content_hash`, a colon, and a short hash of its labels."""
    return f"{content}:{digest([tuple(texts)])[:4]}"


def chunks(items: Items, size: int = 0) -> list[Items]:
    """Splits the items into chunks of `size`, which defaults to `PIECE_SIZE`."""
    size = size or PIECE_SIZE
    return [items[start : start + size] for start in range(0, len(items), size)]
