"""Crops and resizes an image to the fixed-size pixels that are stored and fed to the model."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from cond_attention.data.pixels.images import MAX_PIXELS
from cond_attention.errors import InputError

MARGIN = 0.15  # The margin on each side. Goodfellow et al. enlarge the digits' box by 30%.
PHOTO_ASPECT = 1.85  # Photos are at most 16:9, and most crops of text are wider.


Size = tuple[int, int]  # Width and height.


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def corners(self) -> list[tuple[float, float]]:
        """The four corners, clockwise from the top left."""
        right, bottom = self.left + self.width, self.top + self.height
        return [(self.left, self.top), (right, self.top), (right, bottom), (self.left, bottom)]

    @classmethod
    def around(cls, points: Iterable[Sequence[float]]) -> "Box":
        xs, ys = zip(*points, strict=True)
        return cls(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))


def crop(image: Image.Image, box: Box | None, mode: str) -> Image.Image:
    """Crops an image to a box plus a margin, repeating edge pixels where that leaves the image.

    The mode "square" first extends the box to a square, and "none" returns the whole image. With
    "line", the margin is the same on all sides, so that a long line gets no more at its ends.
    """
    if box is None or mode == "none":
        return image
    if not (
        -box.width < box.left < image.width
        and -box.height < box.top < image.height
        and min(box.width, box.height) > 0
        and max(box.width, box.height) ** 2 < MAX_PIXELS
    ):
        raise InputError(f"has a box {tuple(box)} that is empty or off its {image.size} picture")
    if mode == "line":
        margin = MARGIN * min(box.width, box.height)
        left, top, width, height = np.add(box, np.multiply(margin, [-1, -1, 2, 2])).round()
        return cut(image, Box(left, top, max(width, 1), max(height, 1)))
    width, height = (max(box[2:]),) * 2 if mode == "square" else box[2:]
    left = box.left + (box.width - width) / 2
    top = box.top + (box.height - height) / 2
    return cut(image, with_margin(Box(left, top, width, height)))


def with_margin(box: Box) -> Box:
    """Returns the box enlarged by `MARGIN` on each side, and rounded to whole pixels."""

    def span(start: float, size: float) -> tuple[int, int]:
        first, stop = (round(start + size / 2 + side * size * (0.5 + MARGIN)) for side in (-1, 1))
        # Adding the comparison makes the length at least 1 without a branch, so JAX can trace it.
        return first, stop - first + (stop == first)

    left, width = span(box.left, box.width)
    top, height = span(box.top, box.height)
    return Box(left, top, width, height)


def cut(image: Image.Image, window: Box) -> Image.Image:
    """Returns a window of the image, repeating edge pixels where the window leaves the image."""
    left, top, width, height = map(int, window)
    rows = np.arange(top, top + height).clip(0, image.height - 1)
    columns = np.arange(left, left + width).clip(0, image.width - 1)
    inside = image.crop((columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))
    if inside.size == (width, height):
        return inside
    return Image.fromarray(np.asarray(inside)[rows - rows[0]].take(columns - columns[0], axis=1))


def to_pixels(image: Image.Image, height: int, width: int) -> UInt8[np.ndarray, "height width 3"]:
    """Resizes an image. Preparation and `predict` both use this, and an ONNX export repeats it.

    It resizes horizontally and then vertically, because Pillow's own order, and so its rounding,
    depends on its version.
    """
    resized_horizontally = image.resize((width, image.height), Image.Resampling.BILINEAR)
    return np.asarray(resized_horizontally.resize((width, height), Image.Resampling.BILINEAR))
