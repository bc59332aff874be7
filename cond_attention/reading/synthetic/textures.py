"""Procedural backgrounds: clouds, grain, stripes, bricks and overlapping shapes."""

import colorsys
import functools
import math
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

Colour = tuple[int, int, int]
_SIDE = 256  # The width and height of a full texture, in pixels.
_TEXTURE_COUNT = 1200


def colour(brightness: float, rng: Random, saturation: float = 0) -> Colour:
    """Returns a colour of random hue, at about the given grey level.

    `saturation` limits the spread between the channels, in grey levels. 0 chooses a random limit.
    """
    saturation = (saturation or rng.choice((0, 0, 20, 50, 100, 220))) * rng.uniform(0.5, 1)
    # The hue is arbitrary, warm or blue, with equal probability.
    hue = rng.choice((rng.random(), rng.gauss(0.06, 0.06), rng.gauss(0.6, 0.05)))
    tint = [saturation * x for x in colorsys.hsv_to_rgb(hue % 1, 1, 1)]
    shift = brightness - (0.3 * tint[0] + 0.59 * tint[1] + 0.11 * tint[2])
    red, green, blue = (min(max(int(shift + x), 0), 255) for x in tint)
    return red, green, blue


def paper_and_ink(is_paper: bool, rng: Random) -> tuple[Colour, Colour, float]:
    """Returns the colours of a page or a screen and of its text, and their difference in grey."""
    light = rng.choice((255, 255, rng.uniform(225, 255), rng.uniform(150, 255)))
    dark = rng.choice((0, rng.uniform(0, 60), rng.uniform(0, light - (60 if is_paper else 80))))
    if rng.random() < (0.04 if is_paper else 0.3):
        return colour(dark, rng), colour(light, rng), light - dark
    return (
        colour(light, rng, rng.choice((1, 1, 15, 50))),
        colour(dark, rng, rng.choice((0, 1))),
        light - dark,
    )


def texture(size: tuple[int, int], rng: Random) -> Image.Image:
    """Returns a random crop of a random texture, resized to `size`."""
    width = min(size[0] * math.exp(rng.uniform(-1.6, 0.7)), _SIDE)
    height = min(width * size[1] / size[0] * math.exp(rng.uniform(-0.3, 1)), _SIDE)
    left, top = rng.uniform(0, _SIDE - width), rng.uniform(0, _SIDE - height)
    box = left, top, min(left + width, _SIDE), min(top + height, _SIDE)
    return _full_texture(rng.randrange(_TEXTURE_COUNT)).resize(size, Image.Resampling.BILINEAR, box)


def surface(size: tuple[int, int], base: Colour, roughness: float, rng: Random) -> Image.Image:
    """Returns a flat colour blended with a random texture, whose weight is `roughness`."""
    flat = Image.new("RGB", size, base)
    return Image.blend(flat, texture(size, rng), min(roughness, 1)) if roughness else flat


@functools.cache
def _full_texture(seed: int) -> Image.Image:
    """Generates the full texture for a seed: a random pattern blended with clouds."""
    rng = Random(seed)
    pattern = rng.choice((_clouds, _clouds, _shapes, _shapes, _shapes, _bricks))(rng)
    return Image.blend(pattern, _clouds(rng), rng.uniform(0.05, 0.5))


def _clouds(rng: Random) -> Image.Image:
    """Returns multi-scale noise that looks like stone or leaves, or like wood when stretched."""
    noise = np.random.default_rng(rng.getrandbits(32))
    roughness = rng.uniform(0.45, 1.1)
    elongation = rng.choice(((1, 1), (1, 1), (1, 1), (1, 8), (8, 1)))
    total = np.zeros((_SIDE, _SIDE), np.float32)
    for octave in range(1, 9):
        shape = [max(2**octave // n, 1) for n in elongation]
        layer = Image.fromarray(noise.standard_normal(shape, np.float32) * roughness**octave)
        total += np.asarray(layer.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))
    mask = Image.fromarray(
        (128 + 60 * (total - total.mean()) / total.std()).clip(0, 255).astype(np.uint8)
    )
    dark, light = (Image.new("RGB", mask.size, colour(x, rng)) for x in (30, 225))
    return Image.composite(dark, light, mask)


def _shapes(rng: Random) -> Image.Image:
    """Returns shapes of many sizes that occlude each other.

    Such "dead leaves" images have the statistics of photos (Lee et al. 2001).
    """
    image = Image.new("RGB", (_SIDE, _SIDE), colour(128, rng))
    draw = ImageDraw.Draw(image)
    min_radius = rng.uniform(2, 12)
    colours = [colour(rng.uniform(0, 255), rng) for _ in range(rng.randint(3, 30))]
    kinds = rng.choices(range(4), k=3)
    for _ in range(int(2500 / min_radius)):
        x = rng.uniform(0, _SIDE)
        y = rng.uniform(0, _SIDE)
        radius = min_radius / rng.uniform(0.003, 1) ** 0.6
        half_width = radius * rng.uniform(0.2, 1)
        half_height = radius * rng.uniform(0.2, 1)
        box = (x - half_width, y - half_height, x + half_width, y + half_height)
        fill = rng.choice(colours)
        points = [(x + rng.gauss(0, radius), y + rng.gauss(0, radius)) for _ in range(3)]
        match rng.choice(kinds):
            case 0:
                draw.ellipse(box, fill)
            case 1:
                draw.rectangle(box, fill)
            case 2:
                draw.polygon(points, fill)
            case _:
                draw.line(points[:2], fill, rng.randint(1, 4))
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.5)))


def _bricks(rng: Random) -> Image.Image:
    """Returns rows of rectangles that look like bricks, tiles, windows, boards or railings."""
    image = Image.new("RGB", (_SIDE, _SIDE), colour(rng.uniform(0, 255), rng))
    draw = ImageDraw.Draw(image)
    brightness = rng.uniform(30, 225)
    gap = rng.randint(1, 4)
    width = rng.choice((rng.randint(8, 50), _SIDE))
    height = rng.randint(7, 30)
    stagger = rng.choice((0, width // 2))
    for row, y in enumerate(range(0, _SIDE, height)):
        for x in range(-stagger * (row % 2), _SIDE, width):
            fill = (int(brightness + rng.gauss(0, 10)),) * 3
            draw.rectangle((x, y, x + width - gap - 1, y + height - gap - 1), fill)
    return image.rotate(rng.choice((0, 90)) + rng.gauss(0, 3), Image.Resampling.BILINEAR)
