"""Projects typeset glyphs into an image, with a random perspective and a loosely drawn crop."""

import math
from random import Random
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from cond_attention.reading.synthetic.stamps import Corners, Stamp, printed_on
from cond_attention.reading.synthetic.typefaces import CAPITAL_HEIGHT

CROP_HEIGHT = 40  # In pixels. A crop's width follows from the shape of its text.
MAX_CROP_WIDTH = 1500
Homography = Float[np.ndarray, "3 3"]
Points = Float[np.ndarray, "*points 2"]


class Framing(NamedTuple):
    """How a text is seen and cropped."""

    distortion: float  # The strength of the rotation, slant and perspective. A sign's is about 1.
    stretch: float  # The factor by which the letters are widened.
    looseness: float  # The largest margin, in capital heights.
    min_aspect: float = 0.0  # A narrower crop gets more room at its ends, as in a table's cell.
    is_plaque: bool = False  # A plaque has wider margins, for its small print and its border.


class View(NamedTuple):
    """A crop of the page."""

    to_crop: Homography
    size: tuple[int, int]
    visible: tuple[float, float, float, float]  # Its left, top, right and bottom on the page.


def project_points(view: Homography, points: Points) -> Points:
    homogeneous = points @ view[:, :2].T + view[:, 2]
    return homogeneous[..., :2] / homogeneous[..., 2:]


def random_view(corners: Corners, framing: Framing, rng: Random) -> View:
    """Returns a crop of the text with these corners, from a random viewpoint."""
    points = corners.reshape(-1, 2)
    low, high = points.min(axis=0), points.max(axis=0)
    extent = max(high - low) + CAPITAL_HEIGHT
    distortion = framing.distortion
    angle = distortion * rng.gauss(0, 0.13) * min(1, 5 * CAPITAL_HEIGHT / extent)
    slant = distortion * rng.gauss(0, 0.1) - (rng.uniform(-0.4, 0.45) if rng.random() < 0.1 else 0)
    tilts = (min(max(distortion * rng.gauss(0, x), -0.6), 0.6) / extent for x in (0.2, 0.1))
    cos, sin = math.cos(angle), math.sin(angle)
    stretch = framing.stretch
    view = np.array([[stretch * cos, slant - sin, 0], [stretch * sin, cos, 0], [*tilts, 1]])
    view[:, 2] -= view[:, :2] @ (low + high) / 2

    projected = project_points(view, points)
    (left, top), (right, bottom) = projected.min(axis=0).tolist(), projected.max(axis=0).tolist()

    def margin(plaque_low: float) -> float:
        plaque = rng.uniform(plaque_low, 0.7) if framing.is_plaque else 0
        return CAPITAL_HEIGHT * (rng.uniform(-0.15, 1) * framing.looseness + plaque) + 0.4

    # Text of little height, such as a lone dash or dot, gets extra room above and below.
    room = max(0.7 * CAPITAL_HEIGHT - bottom + top, 0) / 2
    top, bottom = top - margin(0.25) - room, bottom + margin(0.25) + room
    left -= margin(0)
    right = max(right + margin(0), left + 4)
    spare = max(framing.min_aspect * (bottom - top) - (right - left), 0)
    before = spare * rng.choice((0, 0.5, 1, rng.random()))
    left, right = left - before, right + spare - before

    width = int(min(max(CROP_HEIGHT * (right - left) / (bottom - top), 16), MAX_CROP_WIDTH))
    scale_x, scale_y = width / (right - left), CROP_HEIGHT / (bottom - top)
    to_crop = np.array([[scale_x, 0, -scale_x * left], [0, scale_y, -scale_y * top], [0, 0, 1]])
    to_crop = to_crop @ view
    outline = np.array([[0, 0], [width, 0], [width, CROP_HEIGHT], [0, CROP_HEIGHT]])
    visible = project_points(np.linalg.inv(to_crop), outline)
    start, end = visible.min(axis=0).clip(low - 2500), visible.max(axis=0).clip(max=high + 2500)
    return View(to_crop, (width, CROP_HEIGHT), (*start.tolist(), *end.tolist()))


def render_mask(stamps: list[Stamp], view: View) -> Image.Image:
    """Pastes the stamps on the visible part of the page, and warps that into the view's crop."""
    left, top, right, bottom = view.visible
    size = max(int(right - left), 0) + 2, min(max(int(bottom - top), 0), 400) + 2
    page = printed_on(size, stamps, left, top)
    return warped(page, view.to_crop @ [[1, 0, left], [0, 1, top], [0, 0, 1]], view.size)


def warped(
    image: Image.Image, view: Homography, size: tuple[int, int], fill: tuple[int, ...] | int = 0
) -> Image.Image:
    inverse = np.linalg.inv(view)
    coefficients = (inverse / inverse[2, 2]).ravel()[:8].tolist()
    method = Image.Transform.PERSPECTIVE
    return image.transform(size, method, coefficients, Image.Resampling.BILINEAR, fillcolor=fill)
