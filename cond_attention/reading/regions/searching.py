"""Runs the region finder over an image of any size, in tiles and at several scales."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from cond_attention.reading.regions.maps import STRIDE, Maps, Rectangle, found_regions

Network = Callable[[UInt8[np.ndarray, "height width 3"]], Maps]
Found = list[tuple[Rectangle, float]]  # Each region, with the finder's probability of it.

# A tile's sides are among these, because each shape is compiled.
_TILE_SIDES = 64, 256, 512, 768, 1024
_HALO = 64  # Tiles overlap by twice this many pixels.
_OVERVIEW_PIXELS = 500_000  # The first look at a large image has this many pixels.
_MAX_PIXELS = 30_000_000  # The closest look has at most this many.
_EMPTY_PIXELS = 2_000_000  # An image in which nothing is found is searched up to this size.
_SMALL_HEIGHT = 9  # A lower text, in pixels of the scaled image, calls for a closer look.
_LARGE_HEIGHT = 48  # A higher text may have been found better by the look before.
_DISTANT_SCALE = 1 / 3  # A look from afar, at this part of the first scale, finds very large text.
_CORE_THRESHOLD = 0.35
_MIN_PROBABILITY = 0.48  # A character that stands alone may get little more than this.
_LIKELY = 0.55  # Only regions with this probability decide whether to look closer.


def find_regions(image: Image.Image, network: Network) -> Found:
    """Returns the regions of an image, in its own pixels. A large text may be among them twice.

    It looks at the whole image first, and then at twice the scale while it finds small text.
    """
    pixels = image.width * image.height
    scale = min(math.sqrt(_OVERVIEW_PIXELS / pixels), 1)
    may_have_large_text = min(image.size) * scale > 2 * _LARGE_HEIGHT
    earlier = regions_at(image, _DISTANT_SCALE * scale, network) if may_have_large_text else []
    large = _large(earlier, scale)
    found = regions_at(image, scale, network)
    while _needs_closer_look(found, scale, pixels):
        scale = min(2 * scale, math.sqrt(_MAX_PIXELS / pixels), 1 if scale < 0.7 else 2)
        large += _large(found, scale)
        found = regions_at(image, scale, network)
    return large + found


def _large(found: Found, scale: float) -> Found:
    return [x for x in found if x[0].height * scale > _LARGE_HEIGHT]


def _needs_closer_look(found: Found, scale: float, pixels: int) -> bool:
    found = [x for x in found if x[1] >= _LIKELY]
    if scale > 1.3 or 1.3 * scale > math.sqrt(_MAX_PIXELS / pixels):
        return False
    if not found:
        return scale < 0.8 and pixels * scale**2 < _EMPTY_PIXELS
    lengths = np.array([region.length / region.height for region, _ in found])
    is_small = np.array([region.height * scale < _SMALL_HEIGHT for region, _ in found])
    return bool(lengths[is_small].sum() > 0.15 * lengths.sum())


def regions_at(image: Image.Image, scale: float, network: Network) -> Found:
    """Returns the regions that the network finds in the image at one scale."""
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    scaled = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=2) if scale != 1 else image
    found = found_regions(_maps(scaled, network), _CORE_THRESHOLD)
    return [
        (x.scaled(1 / scale), probability)
        for x, probability in found
        if probability >= _MIN_PROBABILITY
    ]


def _maps(image: Image.Image, network: Network) -> Maps:
    """Returns the network's maps for a whole image, which it sees a tile at a time."""
    maps = np.zeros(
        (math.ceil(image.height / STRIDE), math.ceil(image.width / STRIDE), 4), np.float32
    )
    for (top, height), (left, width) in itertools.product(
        _spans(image.height), _spans(image.width)
    ):
        pixels = np.asarray(
            image.crop((left, top, min(left + width, image.width), min(top + height, image.height)))
        )
        # The median colour pads the tile, since repeating the edge would draw streaks.
        tile = np.empty((height, width, 3), np.uint8)
        tile[:] = np.median(np.concatenate([pixels[-1], pixels[:, -1]]), axis=0)
        tile[: len(pixels), : pixels.shape[1]] = pixels
        row, column = (_HALO // STRIDE if start else 0 for start in (top, left))
        target = maps[
            top // STRIDE + row : (top + height) // STRIDE,
            left // STRIDE + column : (left + width) // STRIDE,
        ]
        target[:] = network(tile)[row:, column:][: len(target), : target.shape[1]]
    return maps


def _spans(length: int) -> list[tuple[int, int]]:
    """Returns the start and the size of each of the overlapping tiles along one side."""
    count = max(math.ceil((length - 2 * _HALO) / (_TILE_SIDES[-1] - 2 * _HALO)), 1)
    size = next(side for side in _TILE_SIDES if count * (side - 2 * _HALO) + 2 * _HALO >= length)
    return [(index * (size - 2 * _HALO), size) for index in range(count)]
