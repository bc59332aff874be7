"""Cuts a rotated region out of an image, as an upright crop for the reader."""

import math

import numpy as np
from PIL import Image

from cond_attention.data.pixels.crops import Box, cut
from cond_attention.reading.regions.maps import Rectangle

_MAX_HEIGHT = 96  # A higher crop is reduced, because the reader's input is lower than this.
_MAX_ASPECT = 50  # A longer region may have more characters than the reader takes.


def with_margin(region: Rectangle) -> Rectangle:
    """Returns the window that the reader sees of a region."""
    return region.grown(0.22, 0.14)


def readable_pieces(image: Image.Image, region: Rectangle) -> list[Rectangle]:
    """Splits a very long region at the clearest gaps near its middle, which lie between words."""
    if region.length <= _MAX_ASPECT * region.height:
        return [region]
    pixels = np.asarray(cut_rectangle(image, region).convert("L"))
    height, width = pixels.shape
    ink = np.convolve(pixels.std(axis=0), np.hanning(height // 2 + 3), "same")
    share = (width // 3 + ink[width // 3 : 2 * width // 3].argmin()) / width
    along = region.direction * region.length / 2
    first = region._replace(
        centre=region.centre - along * (1 - share), length=region.length * share
    )
    second = region._replace(
        centre=region.centre + along * share, length=region.length - first.length
    )
    # The margins that the reader adds would otherwise show it a letter of the other piece.
    return [piece for x in (first, second) for piece in readable_pieces(image, x.grown(-0.1, 0))]


def cut_rectangle(image: Image.Image, window: Rectangle) -> Image.Image:
    """Returns the window, turned to run to the right. Edge pixels fill what is outside."""
    corners = window.corners
    left, top = (math.floor(x) - 2 for x in corners.min(axis=0))
    right, bottom = (math.ceil(x) + 2 for x in corners.max(axis=0))
    factor = max(math.ceil(window.height / _MAX_HEIGHT), 1)
    surroundings = cut(image, Box(left, top, right - left, bottom - top)).reduce(factor)
    # Small text is enlarged while it is turned, so that it is not resampled twice at its own size.
    step = min(window.height / factor / 32, 1)
    size = (
        max(round(window.length / factor / step), 1),
        max(round(window.height / factor / step), 1),
    )
    along = window.direction * window.length / factor / size[0]
    down = 1j * window.direction * window.height / factor / size[1]
    x, y = (corners[0] - (left, top)) / factor
    coefficients = along.real, down.real, x, along.imag, down.imag, y
    return surroundings.transform(
        size, Image.Transform.AFFINE, coefficients, Image.Resampling.BICUBIC
    )
