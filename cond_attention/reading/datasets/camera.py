"""Projects typeset glyphs into an image, with a random perspective and a loosely drawn crop."""

import math
from random import Random
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from cond_attention.reading.datasets.corpus import CAPITAL_HEIGHT

CROP_HEIGHT = 40  # In pixels. A crop's width follows from the shape of its text.
Corners = Float[np.ndarray, "characters 4 2"]
Homography = Float[np.ndarray, "3 3"]
Points = Float[np.ndarray, "*points 2"]
_BILINEAR = Image.Resampling.BILINEAR


class Stamp(NamedTuple):
    """The mask of a glyph, border or emblem, with its position on the flat page."""

    mask: Image.Image
    x: float  # The centre, in page pixels.
    y: float
    width: float  # The size before rotation.
    height: float
    angle: float = 0.0  # Clockwise, in radians.


def corners_of(stamps: list[Stamp]) -> Corners:
    """Returns the four corners of each stamp's rotated rectangle, in page coordinates."""
    x, y, width, height, angle = np.array([stamp[1:] for stamp in stamps]).T[..., None]
    dx = width * [-0.5, 0.5, 0.5, -0.5]
    dy = height * [-0.5, -0.5, 0.5, 0.5]
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([x + cos * dx - sin * dy, y + sin * dx + cos * dy], axis=-1)


def project_points(view: Homography, points: Points) -> Points:
    homogeneous = points @ view[:, :2].T + view[:, 2]
    return homogeneous[..., :2] / homogeneous[..., 2:]


def random_view(corners: Corners, plaque: bool, rng: Random) -> tuple[Homography, tuple[int, int]]:
    """Returns a random homography from the page to a crop of the text, and the crop's size.

    A plaque gets wider margins, which leave room for its small print and its border.
    """
    centre = corners.mean(axis=(0, 1))
    extent = np.ptp(corners, axis=(0, 1)).max() + CAPITAL_HEIGHT
    distortion = rng.choices((0.1, 0.5, 1.0, 2.5), (4, 3, 2.2, 0.8))[0]
    angle = distortion * rng.gauss(0, 0.13) * min(1, 5 * CAPITAL_HEIGHT / extent)
    slant = distortion * rng.gauss(0, 0.1)
    is_italic = rng.random() < 0.06
    italic_slant = rng.uniform(0.1, 0.35)
    if is_italic:
        slant -= italic_slant
    tilt = [distortion * rng.gauss(0, 0.2), distortion * rng.gauss(0, 0.1)]
    perspective = np.clip(tilt, -0.6, 0.6) / extent
    cos, sin = math.cos(angle), math.sin(angle)
    aspect = math.exp(rng.gauss(-0.05, 0.2))
    view = np.array([[aspect * cos, slant - sin, 0], [aspect * sin, cos, 0], [*perspective, 1]])
    view[:, 2] -= view[:, :2] @ centre

    projected = project_points(view, corners)
    low, high = projected.min(axis=(0, 1)), projected.max(axis=(0, 1))
    looseness = CAPITAL_HEIGHT * rng.choices((0.08, 0.2, 0.38, 0.6), (3, 4, 2.5, 0.5))[0]
    # The margins are [[left, top], [right, bottom]].
    margins = np.array([rng.uniform(-0.15, 1) * looseness + 0.4 for _ in range(4)]).reshape(2, 2)
    if plaque:
        margins += CAPITAL_HEIGHT * np.array(
            [[rng.uniform(0, 0.7), rng.uniform(0.25, 0.7)] for _ in range(2)]
        )
    # Text of little height, such as a lone dash or dot, gets extra room above and below.
    margins[:, 1] += max(0.6 * CAPITAL_HEIGHT - high[1] + low[1], 0) / 2
    high = np.maximum(high + margins[1], low + 4)
    low = low - margins[0]

    width, height = high - low
    size = int(np.clip(CROP_HEIGHT * width / height, 16, 288)), CROP_HEIGHT
    scale_x, scale_y = size / (high - low)
    to_crop = np.array(
        [[scale_x, 0, -scale_x * low[0]], [0, scale_y, -scale_y * low[1]], [0, 0, 1]]
    )
    return to_crop @ view, size


def render_mask(stamps: list[Stamp], view: Homography, size: tuple[int, int]) -> Image.Image:
    """Pastes the stamps on the visible part of the page, and warps that into a mask of `size`."""
    inverse = np.linalg.inv(view)
    visible = project_points(inverse, np.array([[0, 0], [size[0], 0], size, [0, size[1]]]))
    left, top = visible.min(axis=0).clip(-300)
    right, bottom = visible.max(axis=0).clip(max=1500)
    page = Image.new("L", (max(int(right - left), 0) + 2, max(int(bottom - top), 0) + 2))
    for mask, x, y, _, _, angle in stamps:
        mask = mask.rotate(-math.degrees(angle), _BILINEAR, expand=True) if angle else mask
        page.paste(255, (round(x - left - mask.width / 2), round(y - top - mask.height / 2)), mask)
    inverse = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ inverse
    coefficients = (inverse / inverse[2, 2]).ravel()[:8].tolist()
    return page.transform(size, Image.Transform.PERSPECTIVE, coefficients, _BILINEAR)
