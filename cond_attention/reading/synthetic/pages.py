"""The parts that synthetic documents and scenes share: a page with regions, and lines for it."""

import math
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image

from cond_attention.reading.regions.maps import Quadrilateral
from cond_attention.reading.synthetic.stamps import Stamp, printed_on
from cond_attention.reading.synthetic.typefaces import CAPITAL_HEIGHT


class Page(NamedTuple):
    """An image with the regions of its texts."""

    image: Image.Image
    regions: list[Quadrilateral]


def rectangle(left: float, top: float, width: float, height: float) -> Quadrilateral:
    right, bottom = left + width, top + height
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)


def line_mask(
    stamps: list[Stamp], capital_height: float, stretch: float
) -> tuple[Image.Image, float]:
    """Returns the mask of the stamps at another size, and how far its top is above the baseline."""
    left = min(stamp.x - stamp.width / 2 for stamp in stamps)
    right = max(stamp.x + stamp.width / 2 for stamp in stamps)
    top = min(stamp.y - stamp.height / 2 for stamp in stamps)
    bottom = max(stamp.y + stamp.height / 2 for stamp in stamps)
    mask = printed_on((math.ceil(right - left), math.ceil(bottom - top)), stamps, left, top)
    scale = capital_height / CAPITAL_HEIGHT
    size = max(round(mask.width * scale * stretch), 1), max(round(mask.height * scale), 1)
    mask = mask.resize(size, Image.Resampling.HAMMING if scale < 1 else Image.Resampling.BICUBIC)
    if scale > 1.5:  # Enlarging blurs the edges, which this sharpens again.
        levels = (np.arange(256) - 110) * scale + 128
        mask = mask.point(
            levels.clip(0, 255).astype(np.uint8).tolist() if scale < 9 else [0] * 110 + [255] * 146
        )
    return mask, -top * scale


def log_uniform(low: float, high: float, rng: Random) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
