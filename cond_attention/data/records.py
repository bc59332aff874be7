"""What every kind of data set looks like before it is prepared."""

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
PIECE_SIZE = 256
Labels = Sequence[Sequence[str]]  # Each image's one label, or its captions.
Items = TypeVar("Items", list, range)


class Record(NamedTuple):
    name: str
    texts: tuple[str, ...]  # A reader's one label, or any number of captions.
    box: Box | None
    image: str | bytes | Image.Image  # A path, a file's content, or the picture itself.
    id: int | str = ""  # What a COCO results file calls it.
    digits: tuple[Box, ...] = ()  # Each character's box, where the data has them.
    skip_reason: str = ""  # If its file is damaged, why that is no reason to stop.
    content: str = ""  # The hash of its file, once that is known.
    file_bytes: int = 0

    @property
    def origin(self) -> str:
        """What to call it in a message."""
        return self.image if isinstance(self.image, str) else self.name

    def picture(self, crop_mode: str) -> Image.Image:
        image = open_image(self.image, self.name)
        try:
            return crop(image, self.box, crop_mode)
        except InputError as error:
            raise InputError(f"{self.origin} {error}") from None

    def encoded(self) -> bytes:
        if isinstance(self.image, Image.Image):
            return self.image.tobytes()
        return self.image if isinstance(self.image, bytes) else Path(self.image).read_bytes()

    def checked_size(self, size: Size, record_format: "RecordFormat") -> Size:
        """Of its box if that is cut out, and else of its image. It also checks the label."""
        if record_format.labelled and not (self.texts[0] or record_format.no_text):
            raise InputError(
                f"{self.origin} has an empty label (if that means no text, set data.no_text=True)"
            )
        cropped = self.box if record_format.crop != "none" else None
        return (round(cropped.width), round(cropped.height)) if cropped else size


class GroundTruth(NamedTuple):
    """Where the text is in a whole photo."""

    size: Size
    box: Box | None
    digits: Sequence[Box]


class Piece(NamedTuple):
    """A stretch of a split, which one process turns into one shard. It gets there as a pickle."""

    size: int
    records: Callable[[], Iterator[Record]]
    fingerprint: str  # Changes with the labels and with the images' content, but not their place.
    file_bytes: int = 0  # About how large the images' files are.


class RecordFormat(NamedTuple):
    """All the settings that change what is stored of a record."""

    crop: str = "none"
    shape: tuple[int, int] | None = None  # Of raw pixels. Without it, a file is stored as it is.
    labelled: bool = False  # It needs one label, and a whole photo keeps its true boxes.
    no_text: bool = False  # That label may be empty.


class Split(NamedTuple):
    pieces: list[Piece]
    drawn: frozenset[str] = frozenset()  # What its rows are `row_hashes`, if a hash put them here.

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @property
    def fingerprint(self) -> str:
        return digest(enumerate(piece.fingerprint for piece in self.pieces))

    def records(self) -> Iterator[Record]:
        return itertools.chain.from_iterable(piece.records() for piece in self.pieces)


class Source(NamedTuple):
    open: Callable[[str], Split]  # From a split's name. It opens only the files which that needs.
    layout: str
    encoding: str = ""


def split_name(split: str) -> str:
    if split not in (*SPLITS, "val"):
        raise InputError(f"There is no split {split!r}; {suggest(split, SPLITS)}")
    return "validation" if split == "val" else split


def generated_source(
    draw: Callable[[str, np.random.Generator], Record], count: int, materials: str = ""
) -> Source:
    """`count` training images, and a twelfth as many each for validation and test.

    `materials` is a hash of any files that the pictures are drawn from.
    """
    module = sys.modules[getattr(draw, "func", draw).__module__]
    code = inspect.getsource(module) + materials  # Other code draws other pictures.

    def records(split: str, indices: range) -> Iterator[Record]:
        for index in indices:
            yield draw(f"{split}/{index}", np.random.default_rng([SPLITS.index(split), index]))

    def piece(split: str, some: range) -> Piece:
        fingerprint = digest([(code, split, some)])
        return Piece(len(some), functools.partial(records, split, some), fingerprint)

    def open_split(split: str) -> Split:
        indices = range(count if split == "train" else max(count // 12, 1))
        return Split([piece(split, some) for some in chunks(indices)])

    return Source(open_split, "images that the package draws")


def digest(items: Iterable[object]) -> str:
    """A hash of the items in any order, taken in constant memory."""
    total = sum(int.from_bytes(hashlib.sha256(repr(item).encode()).digest()) for item in items)
    return f"{total % 16**16:016x}"


def row_hash(name: str, texts: Sequence[str]) -> str:
    return digest([(Path(name).name, tuple(texts))])


def row_hashes(name: str, texts: Sequence[str]) -> tuple[str, str]:
    """A row's hash with its file's ending, as early releases sampled it, and without."""
    return row_hash(name, texts), row_hash(os.path.splitext(name)[0], texts)


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def image_hash(content: str, texts: Sequence[str]) -> str:
    """A file's `content_hash`, a colon, and a short hash of its labels."""
    return f"{content}:{digest([tuple(texts)])[:4]}"


def chunks(items: Items, size: int = 0) -> list[Items]:
    """Cuts the items into lengths of `size`, or of a piece."""
    size = size or PIECE_SIZE
    return [items[start : start + size] for start in range(0, len(items), size)]
