"""Cuts random tiles from labelled images, on which the region finder is fine-tuned."""

import statistics
from collections.abc import Sequence

import numpy as np
from PIL import Image

from cond_attention.data.pixels.crops import Size
from cond_attention.data.records import TextRegion
from cond_attention.reading.regions.maps import Maps, Rectangle, target_maps

_TEXT_HEIGHTS = 9, 36  # The range of a tile's typical text height, in pixels.


def random_tile(
    image: Image.Image, regions: Sequence[TextRegion], size: Size, rng: np.random.Generator
) -> tuple[np.ndarray, Maps]:
    """Returns a tile at a random scale, angle and place, with its target maps.

    Most tiles are placed so that they hold one of the texts.
    """
    rectangles = [Rectangle.fitted(np.array(region.corners)) for region in regions]
    height = statistics.median([x.height for x in rectangles] or [max(image.size) / 40])
    scale = min(np.exp(rng.uniform(*np.log(_TEXT_HEIGHTS))) / max(height, 1), 2.5)
    turn = scale * np.exp(1j * rng.normal(0, 0.03))
    middle = complex(*size) / 2
    centre = complex(*rng.uniform(0, image.size))
    if rectangles and rng.random() < 0.7:
        offset = complex(*rng.uniform(-0.4, 0.4, 2) * size)
        centre = rectangles[rng.integers(len(rectangles))].centre + offset / scale

    factor = max(int(1 / scale), 1)  # The warp itself would alias an image that it shrinks.
    step, origin = 1 / turn / factor, (centre - middle / turn) / factor
    coefficients = step.real, -step.imag, origin.real, step.imag, step.real, origin.imag
    corner_colour = image.getpixel((image.width - 1, image.height - 1))
    tile = image.reduce(factor).transform(
        size,
        Image.Transform.AFFINE,
        coefficients,
        Image.Resampling.BILINEAR,
        fillcolor=corner_colour,
    )

    def in_tile(region: TextRegion) -> np.ndarray:
        return ((np.array(region.corners, float).view(complex) - centre) * turn + middle).view(
            float
        )

    readable = [in_tile(region) for region in regions if region.text]
    unreadable = [in_tile(region) for region in regions if not region.text]
    return np.asarray(tile), target_maps(size, readable, unreadable)
