"""Draws attention maps over a picture."""

import base64
import io
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image, ImageDraw

from cond_attention.data.pixels.crops import Box, Size
from cond_attention.errors import InputError
from cond_attention.storage.files import PathLike
from cond_attention.views.lettering import lettering

Attention = Mapping[str, Float[np.ndarray, "tokens ..."]]
Masks = Float[np.ndarray, "tokens channels"]
Lettering = Image.Image
Outline = Sequence[float] | None
_MAX_WIDTH = 1400
_GAP, _LINE, _TOP = 8, 24, 32


class Backdrop(NamedTuple):
    picture: Image.Image  # Upright, and shrunk for drawing.
    size: Size  # Of the image itself, in whose pixels all boxes are.
    seen: Box  # What the maps cover.

    def shrunk(self, box: Sequence[float]) -> list[int]:
        scale = np.divide(self.picture.size, self.size)
        return np.rint(np.multiply(box, np.tile(scale, 2))).astype(int).tolist()

    def outlined(self, box: Outline) -> Image.Image:
        picture = self.picture.copy()
        if box:
            left, top, width, height = self.shrunk(box)
            corners = (left, top, left + width, top + height)
            ImageDraw.Draw(picture).rectangle(corners, outline="lime", width=2)
        return picture


def thumbnail(image: Image.Image) -> Image.Image:
    """The image at the size at which it is drawn: six to a row, or fewer if it is a long strip."""
    aspect = image.width / image.height
    height = min(max(220 / aspect, 66), 220, 660 / aspect)
    size = (max(round(height * aspect), 8), max(round(height), 8))
    return image.resize(size, Image.Resampling.BICUBIC)


def encoded(picture: Image.Image, path: PathLike, **options: Any) -> bytes:
    """In the format that the name ends with."""
    form = Image.registered_extensions().get(os.path.splitext(path)[1].lower())
    if form not in Image.SAVE:
        raise InputError(f"{path} names no picture format; end it with .png or .jpg.")
    picture.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def data_url(picture: Image.Image) -> str:
    content = encoded(picture, "picture.jpg", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"


def one_map(backdrop: Backdrop, attention: Attention, token: int) -> Image.Image:
    """For a page: the deepest layer's map, or else the mask over channels."""
    if maps := [maps for name, maps in attention.items() if name != "channels"]:
        return overlay(backdrop, min(maps, key=np.size)[token])
    colours, _ = mask_colours(attention["channels"])
    return Image.fromarray(colours[token][None]).resize((768, 96), Image.Resampling.NEAREST)


def draw_attention(
    backdrop: Backdrop,
    box: Outline,
    attention: Attention,
    title: Lettering,
    labels: Sequence[Lettering],
) -> Image.Image:
    """The maps over places, and under them any masks over channels."""
    maps, sheets = {name: a for name, a in attention.items() if name != "channels"}, []
    if maps:
        sheets.append(_draw_maps(backdrop, box, maps, title, labels))
    if "channels" in attention:
        sheets.append(_draw_strip(backdrop.picture, attention["channels"], title, labels))
    size = max(sheet.width for sheet in sheets), sum(sheet.height for sheet in sheets)
    whole = Image.new("RGB", size, "white")
    whole.paste(sheets[0])
    whole.paste(sheets[-1], (0, size[1] - sheets[-1].height))
    return whole


def stacked(blocks: Sequence[tuple[Lettering, Image.Image]]) -> Image.Image:
    """Puts pictures one below the other, each under its heading and with a line between them."""
    width = 2 * _GAP + max(part.width for block in blocks for part in block)
    heights = [heading.height + picture.height + 2 * _GAP for heading, picture in blocks]
    sheet, top = Image.new("RGB", (width, sum(heights)), "white"), 0
    for (heading, picture), height in zip(blocks, heights, strict=True):
        if top:
            ImageDraw.Draw(sheet).line((0, top, width, top), "grey")
        sheet.paste(heading, (_GAP, top + _GAP))
        sheet.paste(picture, (0, top + _GAP + heading.height))
        top += height
    return sheet


def _draw_maps(
    backdrop: Backdrop,
    box: Outline,
    attention: Attention,
    title: Lettering,
    labels: Sequence[Lettering],
) -> Image.Image:
    """A band for each layer: the plain picture, then one panel a token, wrapped to fit."""
    picture = backdrop.outlined(box)
    widest = max(label.width for label in [*map(lettering, attention), *labels])
    width, height = max(picture.width, widest) + _GAP, picture.height + _LINE + _GAP
    columns = min(len(labels) + 1, max(_MAX_WIDTH // width, 1))
    rows = -(-(len(labels) + 1) // columns)
    sheet = _sheet(title, columns * width, len(attention) * rows * height)
    for band, (layer, maps) in enumerate(attention.items()):
        panels = [picture, *(overlay(backdrop, weights) for weights in maps)]
        for index, (label, image) in enumerate(
            zip([lettering(layer), *labels], panels, strict=True)
        ):
            row, column = divmod(index, columns)
            x, y = _GAP + column * width, _TOP + (band * rows + row) * height
            sheet.paste(label, (x, y + 2))
            sheet.paste(image, (x, y + _LINE))
    return sheet


def _draw_strip(
    picture: Image.Image, masks: Masks, title: Lettering, labels: Sequence[Lettering]
) -> Image.Image:
    """A row for each word, with the mask that was on the image's channels when it was chosen."""
    colours, reach = mask_colours(masks)
    strip = Image.fromarray(colours).resize((1024, _LINE * len(labels)), Image.Resampling.NEAREST)
    left = picture.width + 2 * _GAP
    strip_left = left + max(label.width for label in labels)
    sheet = _sheet(title, strip_left + 1024, max(picture.height, strip.height) + _LINE + _GAP)
    legend = (
        f"Text-conditional attention is over channels, not places: {masks.shape[1]} channels, "
        f"weighted from {1 - reach:.2f} (blue) through 1 (white) to {1 + reach:.2f} (red)"
    )
    sheet.paste(lettering(legend), (strip_left, _TOP + 2))
    sheet.paste(picture, (_GAP, _TOP + _LINE))
    sheet.paste(strip, (strip_left, _TOP + _LINE))
    for row, label in enumerate(labels, start=1):
        sheet.paste(label, (left, _TOP + row * _LINE + 2))
    return sheet


def mask_colours(masks: Masks) -> tuple[UInt8[np.ndarray, "tokens channels 3"], float]:
    """White at 1, and the distance from 1 at which they are fully blue or red."""
    reach = max(np.abs(masks - 1).max(), 1e-6)
    return _colours("RdBu_r")(0.5 + (masks - 1) / (2 * reach), bytes=True)[..., :3], reach


def _colours(name: str) -> Callable[..., np.ndarray]:
    import matplotlib  # Slow to import, and only drawing needs it.

    return matplotlib.colormaps[name]


def _sheet(title: Lettering, width: int, height: int) -> Image.Image:
    sheet = Image.new("RGB", (_GAP + max(width, title.width), _TOP + height), "white")
    sheet.paste(title, (_GAP, _GAP // 2))
    return sheet


def overlay(backdrop: Backdrop, weights: Float[np.ndarray, "height width"]) -> Image.Image:
    """Lights up the picture where the weights are high, relative to their own maximum."""
    picture, (left, top, width, height) = backdrop.picture, backdrop.shrunk(backdrop.seen)
    scaled = Image.fromarray((weights / weights.max()).astype(np.float32))
    canvas = Image.new("F", picture.size)
    canvas.paste(
        scaled.resize((max(width, 1), max(height, 1)), Image.Resampling.BILINEAR), (left, top)
    )
    heat = np.asarray(canvas)
    colour = _colours("inferno")(heat * 0.9)[..., :3] * 255
    grey = np.asarray(picture.convert("L"))[..., None]
    return Image.fromarray((0.45 * grey + 0.55 * colour).astype(np.uint8))
