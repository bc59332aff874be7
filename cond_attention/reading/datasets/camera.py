"""Frames stamps on a page as a camera, and then a person with a mouse, would."""

import math
from random import Random
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from cond_attention.reading.datasets.corpus import CAPITAL

HEIGHT = 40  # Of the framed ink. Its width follows from the text's.
Corners = Float[np.ndarray, "characters 4 2"]
Homography = Float[np.ndarray, "3 3"]
Points = Float[np.ndarray, "*points 2"]
_BILINEAR = Image.Resampling.BILINEAR


class Stamp(NamedTuple):
    mask: Image.Image
    x: float  # Of its middle.
    y: float
    width: float  # Of its ink, before it was turned.
    height: float
    angle: float = 0.0


def corners_of(stamps: list[Stamp]) -> Corners:
    x, y, width, height, angle = np.array([stamp[1:] for stamp in stamps]).T[..., None]
    across, down = width * [-0.5, 0.5, 0.5, -0.5], height * [-0.5, -0.5, 0.5, 0.5]
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([x + cos * across - sin * down, y + sin * across + cos * down], axis=-1)


def projected(view: Homography, points: Points) -> Points:
    moved = points @ view[:, :2].T + view[:, 2]
    return moved[..., :2] / moved[..., 2:]


def framed(corners: Corners, plaque: bool, rng: Random) -> tuple[Homography, tuple[int, int]]:
    """A homography from the page to a crop of the text, and the crop's size."""
    middle, extent = corners.mean(axis=(0, 1)), np.ptp(corners, axis=(0, 1)).max() + CAPITAL
    wild = rng.choices((0.1, 0.5, 1.0, 2.5), (4, 3, 2.2, 0.8))[0]
    angle = wild * rng.gauss(0, 0.13) * min(1, 5 * CAPITAL / extent)
    slant = wild * rng.gauss(0, 0.1) - (rng.random() < 0.06) * rng.uniform(0.1, 0.35)
    depth = np.clip([wild * rng.gauss(0, 0.2), wild * rng.gauss(0, 0.1)], -0.6, 0.6) / extent
    cos, sin, stretch = math.cos(angle), math.sin(angle), math.exp(rng.gauss(-0.05, 0.2))
    view = np.array([[stretch * cos, slant - sin, 0], [stretch * sin, cos, 0], [*depth, 1]])
    view[:, 2] -= view[:, :2] @ middle
    seen = projected(view, corners)
    low, high = seen.min(axis=(0, 1)), seen.max(axis=(0, 1))
    loose = CAPITAL * rng.choices((0.08, 0.2, 0.38, 0.6), (3, 4, 2.5, 0.5))[0]
    margins = np.array([rng.uniform(-0.15, 1) * loose + 0.4 for _ in range(4)]).reshape(2, 2)
    if plaque:
        margins += CAPITAL * np.array(
            [[rng.uniform(0, 0.7), rng.uniform(0.25, 0.7)] for _ in range(2)]
        )
    margins[:, 1] += max(0.6 * CAPITAL - high[1] + low[1], 0) / 2  # Around a lone dash or dot.
    low, high = low - margins[0], np.maximum(high + margins[1], low + 4)
    width, height = high - low
    size = int(np.clip(HEIGHT * width / height, 16, 288)), HEIGHT
    x, y = size / (high - low)
    return np.array([[x, 0, -x * low[0]], [0, y, -y * low[1]], [0, 0, 1]]) @ view, size


def printed(stamps: list[Stamp], view: Homography, size: tuple[int, int]) -> Image.Image:
    back = np.linalg.inv(view)
    frame = projected(back, np.array([[0, 0], [size[0], 0], size, [0, size[1]]]))
    (left, top), (right, bottom) = frame.min(axis=0).clip(-300), frame.max(axis=0).clip(max=1500)
    page = Image.new("L", (max(int(right - left), 0) + 2, max(int(bottom - top), 0) + 2))
    for mask, x, y, _, _, angle in stamps:
        mask = mask.rotate(-math.degrees(angle), _BILINEAR, expand=True) if angle else mask
        page.paste(255, (round(x - left - mask.width / 2), round(y - top - mask.height / 2)), mask)
    back = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ back
    return page.transform(
        size, Image.Transform.PERSPECTIVE, (back / back[2, 2]).ravel()[:8].tolist(), _BILINEAR
    )
