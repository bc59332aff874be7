"""Draws attention maps over a picture."""

import os
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw

from cond_attention.data.crops import Box
from cond_attention.data.fonts import font
from cond_attention.storage.files import absolute

_PANEL_AREA = 190**2
_MAX_WIDTH = 1400
_GAP, _LINE = 8, 24


def panel(image: Image.Image) -> Image.Image:
    """The image at the size at which it is drawn."""
    scale = min((_PANEL_AREA / (image.width * image.height)) ** 0.5, 600 / max(image.size))
    size = (max(round(image.width * scale), 8), max(round(image.height * scale), 8))
    return image.resize(size, Image.Resampling.BICUBIC)


def draw_maps(
    picture: Image.Image,
    seen: Box,
    attention: Mapping[str, Float[np.ndarray, "tokens height width"]],
    title: str,
    labels: Sequence[str],
) -> Image.Image:
    """A band for each layer: the plain picture, then one panel a token, wrapped to fit."""
    width, height = max(picture.width, 90) + _GAP, picture.height + _LINE + _GAP
    columns = min(len(labels) + 1, _MAX_WIDTH // width)
    rows = -(-(len(labels) + 1) // columns)
    heading, text = font("DejaVuSans-Bold", 18), font("DejaVuSans", 15)
    sheet_width = max(columns * width, round(heading.getlength(title)) + _GAP) + _GAP
    sheet = Image.new("RGB", (sheet_width, len(attention) * rows * height + _LINE + _GAP), "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((_GAP, _GAP // 2), title, "black", heading)
    for band, (layer, maps) in enumerate(attention.items()):
        panels = [picture, *(overlay(picture, seen, weights) for weights in maps)]
        for index, (label, image) in enumerate(zip([layer, *labels], panels, strict=True)):
            row, column = divmod(index, columns)
            x, y = _GAP + column * width, _LINE + _GAP + (band * rows + row) * height
            draw.text((x, y + 2), label, "black", text)
            sheet.paste(image, (x, y + _LINE))
    return sheet


def overlay(
    picture: Image.Image, seen: Box, weights: Float[np.ndarray, "height width"]
) -> Image.Image:
    """Lights up the picture where the weights are high, relative to their own maximum."""
    left, top, width, height = np.rint(np.multiply(seen, picture.size * 2)).astype(int).tolist()
    scaled = Image.fromarray((weights / weights.max()).astype(np.float32))
    canvas = Image.new("F", picture.size)
    canvas.paste(
        scaled.resize((max(width, 1), max(height, 1)), Image.Resampling.BILINEAR), (left, top)
    )
    heat = np.asarray(canvas)
    colour = matplotlib.colormaps["inferno"](heat * 0.9)[..., :3] * 255
    grey = np.asarray(picture.convert("L"))[..., None]
    return Image.fromarray((0.45 * grey + 0.55 * colour).astype(np.uint8))


def save_picture(picture: Image.Image, path: str | os.PathLike[str]) -> None:
    absolute(path).parent.mkdir(parents=True, exist_ok=True)
    picture.save(absolute(path))
