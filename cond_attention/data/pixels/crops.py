"""From a picture to the fixed-size pixels that are stored, and read by the model."""

from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from cond_attention.data.pixels.images import MAX_PIXELS
from cond_attention.errors import InputError

MARGIN = 0.15  # On each side: Goodfellow et al. enlarge the digits' box by 30%.


Size = tuple[int, int]  # Width and height.


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


def crop(image: Image.Image, box: Box | None, mode: str) -> Image.Image:
    """The box with its margin. Where that leaves the picture, the edge pixels are repeated."""
    if box is None or mode == "none":
        return image
    if not (
        -box.width < box.left < image.width
        and -box.height < box.top < image.height
        and min(box.width, box.height) > 0
        and max(box.width, box.height) ** 2 < MAX_PIXELS
    ):
        raise InputError(f"has a box {tuple(box)} that is empty or off its {image.size} picture")
    width, height = (max(box[2:]),) * 2 if mode == "square" else box[2:]
    left, top = box.left + (box.width - width) / 2, box.top + (box.height - height) / 2
    return cut(image, with_margin(Box(left, top, width, height)))


def with_margin(box: Box) -> Box:
    """In whole pixels."""

    def span(start: float, size: float) -> tuple[int, int]:
        first, stop = (round(start + size / 2 + side * size * (0.5 + MARGIN)) for side in (-1, 1))
        return first, stop - first + (stop == first)  # At least 1, even while JAX traces it.

    (left, width), (top, height) = span(box.left, box.width), span(box.top, box.height)
    return Box(left, top, width, height)


def cut(image: Image.Image, window: Box) -> Image.Image:
    left, top, width, height = map(int, window)
    rows = np.arange(top, top + height).clip(0, image.height - 1)
    columns = np.arange(left, left + width).clip(0, image.width - 1)
    inside = image.crop((columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))
    if inside.size == (width, height):
        return inside
    return Image.fromarray(np.asarray(inside)[rows - rows[0]].take(columns - columns[0], axis=1))


def to_pixels(image: Image.Image, height: int, width: int) -> UInt8[np.ndarray, "height width 3"]:
    """The one resize that both preparation and `predict` use, and that an ONNX export repeats.

    It goes across and then down. Pillow's own order, and so its rounding, depends on its version.
    """
    across = image.resize((width, image.height), Image.Resampling.BILINEAR)
    return np.asarray(across.resize((width, height), Image.Resampling.BILINEAR))
