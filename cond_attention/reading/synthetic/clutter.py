"""Backgrounds that are as crowded as a photo of a street or a room, and have no text."""

import functools
import math
from random import Random

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from cond_attention.data.pixels.crops import Size
from cond_attention.reading.synthetic.textures import colour, surface, texture

_SIDE = 512  # The width and height of a whole picture, in pixels.
_PICTURE_COUNT = 240


def clutter(size: Size, rng: Random) -> Image.Image:
    """Returns a random part of a crowded picture, at a random scale and exposure."""
    scale = min(math.exp(rng.uniform(-1.2, 0.5)), _SIDE / max(size))
    left, top = (rng.uniform(0, _SIDE - scale * side) for side in size)
    box = left, top, min(left + scale * size[0], _SIDE), min(top + scale * size[1], _SIDE)
    part = _picture(rng.randrange(_PICTURE_COUNT)).resize(size, Image.Resampling.BILINEAR, box)
    curve = rng.uniform(0.8, 1.7) * 255 * np.linspace(0, 1, 256) ** rng.uniform(0.8, 1.9)
    return part.point(3 * curve.clip(0, 255).astype(int).tolist())


@functools.cache
def _picture(seed: int) -> Image.Image:
    """Piles up shaded, textured things of every size, whose edges share a few directions."""
    rng = Random(seed)
    image = texture((_SIDE, _SIDE), rng)
    slopes = [0, *(rng.gauss(0, 0.4) for _ in range(2))]
    shares = [rng.random() ** 2 for _ in _SHAPES]
    smallest = 5 * 7 ** rng.random()
    extents = [smallest / rng.uniform(0.0015, 1) ** 0.6 for _ in range(int(30_000 / smallest**1.5))]
    centre = 0j
    for extent in sorted(extents, key=lambda x: -x * rng.random() ** 2):
        elongation = math.exp(rng.gauss(0, 0.6))
        size = (
            math.ceil(min(extent * elongation, _SIDE)),
            math.ceil(min(extent / elongation, _SIDE)),
        )
        mask = rng.choices(_SHAPES, shares)[0](size, rng.choice(slopes), rng)
        # Small things come in groups.
        nearby = centre + 1.2 * extent * complex(rng.gauss(0, 1), rng.gauss(0, 0.6))
        centre = nearby if rng.random() < 0.7 else _SIDE * complex(rng.random(), rng.random())
        corner = int(centre.real - size[0] / 2), int(centre.imag - size[1] / 2)
        image.paste(_shaded(size, rng), corner, mask.filter(ImageFilter.BoxBlur(rng.random())))
    return image


def _shaded(size: Size, rng: Random) -> Image.Image:
    level = rng.choice((rng.uniform(0, 70), rng.uniform(40, 255), rng.uniform(180, 255)))
    flat = surface(size, colour(level, rng), rng.choice((0, 0.1, 0.3, 0.7)), rng)
    across, down = rng.randint(2, 5), rng.randint(2, 5)
    light = Image.frombytes("L", (across, down), rng.randbytes(across * down))
    light = light.resize(size, Image.Resampling.BICUBIC).convert("RGB")
    return Image.blend(flat, ImageChops.multiply(flat, light), rng.random())


def _panel(size: Size, slope: float, rng: Random) -> Image.Image:
    """Returns the mask of a wall or a frame that recedes: its sides are upright."""
    width, height = size
    rise = min(max(slope * width, -0.9 * height), 0.9 * height)
    left, right = max(-rise, 0), max(rise, 0)
    corners = [
        (0, left),
        (width - 1, right),
        (width - 1, height - 1 - left),
        (0, height - 1 - right),
    ]
    mask = Image.new("L", size)
    ImageDraw.Draw(mask).polygon(corners, rng.choice((0, 255, 255)), 255, rng.randint(1, 3))
    return mask


def _bars(size: Size, slope: float, rng: Random) -> Image.Image:
    """Returns the mask of parallel or crossing bars, such as shelves, railings or a check."""
    y, x = np.ogrid[: size[1], : size[0]]
    pitch = max(size) / rng.uniform(1.5, 12) + 2
    upright, receding = (t / pitch % 1 < rng.uniform(0.1, 0.6) for t in (x + 0 * y, y - slope * x))
    return Image.fromarray(rng.choice((upright, receding, upright | receding))).convert("L")


def _oval(size: Size, slope: float, rng: Random) -> Image.Image:
    mask = Image.new("L", size)
    ImageDraw.Draw(mask).ellipse((0, 0, *size), rng.choice((0, 255, 255, 255)), 255, 2)
    return mask


def _blob(size: Size, slope: float, rng: Random) -> Image.Image:
    """Returns an irregular mask, such as of a person, a plant or a fold of cloth."""
    cells = rng.randint(3, 12)
    noise = Image.frombytes("L", (cells, cells), rng.randbytes(cells**2))
    falloff = Image.radial_gradient("L").resize(size)
    levels = ImageChops.subtract(noise.resize(size, Image.Resampling.BICUBIC), falloff, offset=128)
    return levels.point([0] * 110 + [255] * 146)


_SHAPES = _panel, _panel, _bars, _oval, _blob, _blob
