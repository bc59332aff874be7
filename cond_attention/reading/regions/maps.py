"""Converts between the regions of an image and the maps that the region finder predicts.

A region's *core* is its rectangle, shrunk on every side by a fraction of its height, so that the
cores of neighbouring lines never touch (Liao et al. 2020). The maps mark each core, and give the
height and direction of its text, from which the whole rectangle can be restored.

Worker processes use this module, so it does not import JAX.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Complex, Float

# A region's corners in pixels, clockwise from the top left of its text.
Quadrilateral = Float[np.ndarray, "4 2"]
# The channels are the core, the log of the height over `TYPICAL_HEIGHT`, and the cosine and sine of
# twice the direction. Targets have a fifth channel, the weight of each cell in the loss.
Maps = Float[np.ndarray, "rows columns channels"]

STRIDE = 2  # The width and height of a cell of the maps, in pixels.
TYPICAL_HEIGHT = 20
_SHRINK = 0.3
_MIN_HEIGHT = 4  # A lower text is neither taught as text nor as background.


class Rectangle(NamedTuple):
    """A rotated rectangle. Points and directions are complex numbers, x + iy."""

    centre: complex
    direction: complex  # Along the text, with length 1.
    length: float
    height: float

    @classmethod
    def fitted(cls, corners: Quadrilateral) -> "Rectangle":
        a, b, c, d = (complex(x, y) for x, y in corners.tolist())
        along = (b - a + c - d) / 2 or 1e-3
        direction = along / abs(along)
        height = abs(((d - a + c - b) / 2 / direction).imag)
        return cls((a + b + c + d) / 4, direction, abs(along), height)

    @property
    def corners(self) -> Quadrilateral:
        offsets = (
            np.array([-1, 1, 1, -1]) * self.length + np.array([-1j, -1j, 1j, 1j]) * self.height
        )
        return (self.centre + self.direction * offsets / 2)[:, None].view(float)

    @classmethod
    def around(cls, parts: Sequence["Rectangle"]) -> "Rectangle":
        """Returns the smallest rectangle in the first part's direction that holds every part."""
        points = np.concatenate([part.corners for part in parts]).view(complex)
        return cls.around_points(points, parts[0].direction)

    @classmethod
    def around_points(cls, points: Complex[np.ndarray, "..."], direction: complex) -> "Rectangle":
        """Returns the smallest rectangle in a direction that holds the points."""
        points = points / direction
        low = complex(points.real.min(), points.imag.min())
        high = complex(points.real.max(), points.imag.max())
        return cls((low + high) / 2 * direction, direction, (high - low).real, (high - low).imag)

    @property
    def area(self) -> float:
        return self.length * self.height

    def contains(self, points: Complex[np.ndarray, " points"]) -> Bool[np.ndarray, " points"]:
        offsets = (points - self.centre) / self.direction
        return (abs(offsets.real) < self.length / 2) & (abs(offsets.imag) < self.height / 2)

    def is_inside(self, size: tuple[int, int]) -> bool:
        """Returns whether the rectangle is clear of the edges of an image of this size."""
        return bool(((self.corners > 0) & (self.corners < size)).all())

    def scaled(self, factor: float) -> "Rectangle":
        return Rectangle(
            factor * self.centre, self.direction, factor * self.length, factor * self.height
        )

    def turned(self, quarters: int) -> "Rectangle":
        """Returns the same area, with its direction turned clockwise by right angles."""
        sides = (self.height, self.length) if quarters % 2 else (self.length, self.height)
        return Rectangle(self.centre, self.direction * 1j**quarters, *sides)

    def grown(self, along: float, across: float) -> "Rectangle":
        """Adds a margin at both ends and on both sides, in fractions of the height."""
        length = self.length + 2 * along * self.height
        return self._replace(length=length, height=self.height * (1 + 2 * across))


def target_maps(
    size: tuple[int, int], regions: Iterable[Quadrilateral], ignored: Iterable[Quadrilateral] = ()
) -> Maps:
    """Returns the maps that the finder should predict for an image of this width and height.

    The loss gives no weight to the `ignored` regions, and more to the surroundings of small texts.
    """
    maps = np.zeros((size[1] // STRIDE, size[0] // STRIDE, 5), np.float32)
    maps[..., 4] = 1
    labelled = [(corners, True) for corners in regions] + [(corners, False) for corners in ignored]
    for corners, is_labelled in labelled:
        text = Rectangle.fitted(corners)
        outline = text.grown(0.4, 0.2).corners / STRIDE
        left, top = np.floor(outline.min(axis=0)).clip(0).astype(int)
        right, bottom = np.ceil(outline.max(axis=0)).clip(0).astype(int)
        window = maps[top:bottom, left:right]
        rows, columns = np.ogrid[top : top + len(window), left : left + window.shape[1]]
        offsets = (STRIDE * (columns + 0.5 + 1j * (rows + 0.5)) - text.centre) / text.direction
        along, across = abs(offsets.real), abs(offsets.imag)
        is_near = (along < text.length / 2 + 0.4 * text.height) & (across < 0.7 * text.height)
        if not is_labelled or text.height < _MIN_HEIGHT:
            window[is_near & (window[..., 0] == 0), 4] = 0
            continue
        window[is_near, 4] = min(max(40 / text.height, 0.4), 4)
        half_height = max((0.5 - _SHRINK) * text.height, 0.6 * STRIDE)
        half_length = max(text.length / 2 - _SHRINK * text.height, 0.12 * text.height, 0.6 * STRIDE)
        doubled = text.direction**2
        values = 1, math.log(text.height / TYPICAL_HEIGHT), doubled.real, doubled.imag
        window[(along < half_length) & (across < half_height), :4] = values
    return maps


def found_regions(maps: Maps, threshold: float) -> list[tuple[Rectangle, float]]:
    """Returns a rectangle for each connected core in predicted maps, with its mean probability."""
    from scipy import ndimage  # This takes a while to import, and only pages need it.

    labels, _ = ndimage.label(maps[..., 0] > threshold)
    found = []
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), start=1):
        inside = labels[rows, columns] == label
        probability, log_height, cos, sin = maps[rows, columns][inside].mean(axis=0).tolist()
        y, x = inside.nonzero()
        points = STRIDE * (x + columns.start + 0.5 + 1j * (y + rows.start + 0.5))
        height = TYPICAL_HEIGHT * math.exp(log_height)
        # The mean square of a long core's points has twice its direction, and is more exact than
        # the predicted direction. The prediction decides for a short core.
        spread = complex(((points - points.mean()) ** 2).mean())
        doubled = spread * abs(spread) / height**4 + 0.3 * complex(cos, sin)
        direction = (doubled / abs(doubled)) ** 0.5 if doubled else 1 + 0j
        core = Rectangle.around_points(points, direction)
        length = core.length + STRIDE + 2 * _SHRINK * height
        # A curved core is thicker than the predicted height implies.
        height = max(height, core.height + (2 * _SHRINK - 0.1) * height)
        found.append((core._replace(length=length, height=height), probability))
    return found
