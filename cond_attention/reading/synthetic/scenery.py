"""Pictures without text: textured objects, icons, and rows of shapes that resemble writing."""

import math
from random import Random

import numpy as np
from PIL import Image, ImageDraw

from cond_attention.reading.synthetic.clutter import clutter
from cond_attention.reading.synthetic.corpus import Corpus
from cond_attention.reading.synthetic.textures import Colour, colour, surface, texture

Size = tuple[int, int]


def scenery(size: Size, corpus: Corpus, rng: Random) -> Image.Image:
    """Returns a background with random things on it. A larger picture has more of them."""
    if rng.random() < 0.7:
        image = clutter(size, rng)
    else:
        image = surface(size, _any_colour(rng), rng.choice((0, 0.15, 0.4, 1, 1)), rng)
    things = (_object, _object, _object, _row_of_shapes, _row_of_shapes, _strokes, _icon)
    for _ in range(rng.randint(0, 2 + min(size) // 40)):
        rng.choice(things)(image, corpus, rng)
    return image


def icon_mask(height: float, corpus: Corpus, rng: Random) -> Image.Image:
    """Returns the mask of an icon, or of a disc if the corpus has no icons."""
    if corpus.has_fonts("icon"):
        icons = corpus.typeface(rng, "icon")
        mask = icons.glyph(rng.choice(icons.listed)).mask
    else:
        mask = Image.radial_gradient("L").point([255] * 150 + [0] * 106)
    scale = height / max(mask.size)
    size = math.ceil(mask.width * scale), math.ceil(mask.height * scale)
    return mask.resize(size, Image.Resampling.BICUBIC)


def scribble(draw: ImageDraw.ImageDraw, size: Size, fill: Colour | int, rng: Random) -> None:
    """Draws a smooth, wandering line, such as a twig, a wire or the stroke of a pen."""
    step = min(size) * rng.uniform(0.01, 0.06)
    turns = np.cumsum([rng.gauss(0, 0.12) for _ in range(rng.randint(8, 50))]).clip(-0.6, 0.6)
    path = np.cumsum(step * np.exp(1j * (rng.uniform(0, 7) + np.cumsum(turns))))
    path += complex(rng.uniform(0, size[0]), rng.uniform(0, size[1]))
    draw.line(path.view(float).tolist(), fill, rng.choice((1, 1, 2, 3)))


def _any_colour(rng: Random) -> Colour:
    return colour(rng.uniform(0, 255), rng)


def _object(image: Image.Image, corpus: Corpus, rng: Random) -> None:
    """Adds a textured box, oval or irregular blob."""
    extent = min(image.size) * math.exp(rng.uniform(-1.9, 0.1))
    extent = max(extent, 25)
    size = (int(extent * rng.uniform(0.4, 1.4)), int(extent * rng.uniform(0.4, 1.4)))
    mask = None
    if rng.random() < 0.45:
        mask = texture(size, rng).convert("L").point([0] * 128 + [255] * 128)
    elif rng.random() < 0.5:
        mask = Image.new("L", size)
        corners = [(rng.uniform(0, size[0]), rng.uniform(0, size[1])) for _ in range(4)]
        draw = ImageDraw.Draw(mask)
        draw.ellipse((0, 0, *size), 255) if rng.random() < 0.5 else draw.polygon(corners, 255)
    left, top = (
        rng.randint(-own // 2, side - own // 2) for own, side in zip(size, image.size, strict=True)
    )
    image.paste(surface(size, _any_colour(rng), rng.random() ** 0.5, rng), (left, top), mask)


def _row_of_shapes(image: Image.Image, corpus: Corpus, rng: Random) -> None:
    """Adds one or more rows of similar shapes, such as windows, railings, lamps or people."""
    draw = ImageDraw.Draw(image)
    height = (
        math.exp(rng.uniform(1.5, 4)) if image.height > 64 else image.height * rng.uniform(0.3, 1)
    )
    width = height * math.exp(rng.uniform(-2.2, 0.4))
    pitch = width + height * rng.uniform(0.1, 0.8)
    left, top = rng.uniform(-0.3, 0.6) * image.width, rng.uniform(0, max(image.height - height, 1))
    slope = rng.gauss(0, 0.15) * (image.height > 64)
    irregularity = rng.choice((0, 0, 0.1, 0.3))
    shape = rng.choice((draw.rectangle, draw.rectangle, draw.ellipse))
    fill, frame = _any_colour(rng), rng.choice((None, _any_colour(rng)))
    columns = rng.randint(3, 16)
    for row in range(rng.choice((1, 1, 1, 2, 4, 7))):
        for column in range(columns):
            x = left + pitch * (column + rng.gauss(0, irregularity))
            y = (
                top
                + 1.5 * height * row
                + slope * pitch * column
                + height * rng.gauss(0, irregularity)
            )
            scale = math.exp(rng.gauss(0, irregularity))
            own_fill = _any_colour(rng) if rng.random() < irregularity else fill
            shape((x, y, x + width * scale, y + height * scale), own_fill, frame)


def _strokes(image: Image.Image, corpus: Corpus, rng: Random) -> None:
    """Adds some straight or curved lines, such as poles, wires, edges or branches."""
    draw = ImageDraw.Draw(image)
    fill = _any_colour(rng)
    for _ in range(rng.randint(1, 6)):
        x, y = rng.uniform(0, image.width), rng.uniform(0, image.height)
        if rng.random() < 0.5:
            scribble(draw, image.size, fill, rng)
            continue
        # A line crosses the whole of a small picture, so that it is not a "1" or a dash.
        angle = rng.choice((0, math.pi / 2, rng.uniform(0, math.pi))) + rng.gauss(0, 0.04)
        dx, dy = rng.uniform(60, 250) * np.array([math.cos(angle), math.sin(angle)])
        draw.line((x - dx, y - dy, x + dx, y + dy), fill, rng.choice((1, 2, 3, 6, 10)))


def _icon(image: Image.Image, corpus: Corpus, rng: Random) -> None:
    mask = icon_mask(min(image.height * rng.uniform(0.6, 1), rng.uniform(16, 120)), corpus, rng)
    left, top = (
        rng.randint(0, max(side - own, 0)) for own, side in zip(mask.size, image.size, strict=True)
    )
    image.paste(_any_colour(rng), (left, top), mask)
