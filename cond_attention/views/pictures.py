"""Draws attention maps over a picture."""

import base64
import io
import math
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
Lettering = Image.Image  # Text that `lettering` has rendered.
Outline = Sequence[float] | None  # A box to draw, as (x, y, width, height).
_MAX_WIDTH = 1400
_GAP = 8
_LINE_HEIGHT = 24
_TITLE_HEIGHT = 32


class Backdrop(NamedTuple):
    """The image over which attention maps are drawn."""

    picture: Image.Image  # The upright image, resized for drawing.
    size: Size  # The original image's size. All boxes are in that image's pixels.
    seen: Box  # The part of the image that the attention maps cover.

    def to_picture_pixels(self, box: Sequence[float]) -> list[int]:
        """Converts a box from the original image's pixels to the picture's."""
        scale = np.divide(self.picture.size, self.size)
        return np.rint(np.multiply(box, np.tile(scale, 2))).astype(int).tolist()

    def outlined(self, box: Outline) -> Image.Image:
        """Returns a copy of the picture, with the box drawn on it if there is one."""
        picture = self.picture.copy()
        if box:
            left, top, width, height = self.to_picture_pixels(box)
            corners = (left, top, left + width, top + height)
            ImageDraw.Draw(picture).rectangle(corners, outline="lime", width=2)
        return picture


def thumbnail(image: Image.Image) -> Image.Image:
    """Resizes an image for drawing, so that six fit in a row, or fewer if it is a long strip."""
    aspect = image.width / image.height
    height = min(max(220 / aspect, 66), 220, 660 / aspect)
    size = (max(round(height * aspect), 8), max(round(height), 8))
    return image.resize(size, Image.Resampling.BICUBIC)


def fitted(image: Image.Image, size: Size, most: float = math.inf) -> Image.Image:
    """Scales an image down to fit a size, or up by a factor of at `most`."""
    scale = min(size[0] / image.width, size[1] / image.height, most)
    scaled = max(round(image.width * scale), 8), max(round(image.height * scale), 8)
    return image.resize(scaled, Image.Resampling.BICUBIC, reducing_gap=2)


def encoded(picture: Image.Image, path: PathLike, **options: Any) -> bytes:
    """Returns the picture as the bytes of a file, in the format that the path's extension names."""
    image_format = Image.registered_extensions().get(os.path.splitext(path)[1].lower())
    if image_format not in Image.SAVE:
        raise InputError(f"{path} names no picture format; end it with .png or .jpg.")
    file = io.BytesIO()
    picture.save(file, image_format, **options)
    return file.getvalue()


def data_url(picture: Image.Image) -> str:
    content = encoded(picture, "picture.jpg", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"


def one_map(backdrop: Backdrop, attention: Attention, token: int) -> Image.Image:
    """Draws one token's attention, for a web page.

    It uses the deepest layer, which has the smallest map. If the model has no spatial attention, it
    draws the mask over channels instead.
    """
    spatial_maps = [maps for name, maps in attention.items() if name != "channels"]
    if spatial_maps:
        return overlay(backdrop, min(spatial_maps, key=np.size)[token])
    colours, _ = mask_colours(attention["channels"])
    return Image.fromarray(colours[token][None]).resize((768, 96), Image.Resampling.NEAREST)


def draw_attention(
    backdrop: Backdrop,
    box: Outline,
    attention: Attention,
    title: Lettering,
    labels: Sequence[Lettering],
) -> Image.Image:
    """Draws every token's spatial attention maps, and below them any masks over channels."""
    spatial_maps = {name: maps for name, maps in attention.items() if name != "channels"}
    if not labels:  # An empty text has no maps or masks, so only the picture is drawn.
        return _draw_maps(backdrop, box, {"": np.zeros((0, 1, 1))}, title, labels)
    sheets = []
    if spatial_maps:
        sheets.append(_draw_maps(backdrop, box, spatial_maps, title, labels))
    if "channels" in attention:
        sheets.append(_draw_channel_masks(backdrop.picture, attention["channels"], title, labels))
    size = max(sheet.width for sheet in sheets), sum(sheet.height for sheet in sheets)
    combined = Image.new("RGB", size, "white")
    combined.paste(sheets[0])
    combined.paste(sheets[-1], (0, size[1] - sheets[-1].height))
    return combined


def stacked(blocks: Sequence[tuple[Lettering, Image.Image]]) -> Image.Image:
    """Puts pictures one below the other, each under its heading and with a line between them."""
    width = 2 * _GAP + max(part.width for block in blocks for part in block)
    heights = [heading.height + picture.height + 2 * _GAP for heading, picture in blocks]
    sheet = Image.new("RGB", (width, sum(heights)), "white")
    top = 0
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
    """Draws a band for each layer: the plain picture, then each token's map, wrapped into rows."""
    picture = backdrop.outlined(box)
    widest = max(label.width for label in [*map(lettering, attention), *labels])
    panel_width = max(picture.width, widest) + _GAP
    panel_height = picture.height + _LINE_HEIGHT + _GAP
    columns = min(len(labels) + 1, max(_MAX_WIDTH // panel_width, 1))
    rows = math.ceil((len(labels) + 1) / columns)
    sheet = _titled_sheet(title, columns * panel_width, len(attention) * rows * panel_height)
    for band, (layer, maps) in enumerate(attention.items()):
        panels = [picture, *(overlay(backdrop, weights) for weights in maps)]
        for index, (label, image) in enumerate(
            zip([lettering(layer), *labels], panels, strict=True)
        ):
            row, column = divmod(index, columns)
            x = _GAP + column * panel_width
            y = _TITLE_HEIGHT + (band * rows + row) * panel_height
            sheet.paste(label, (x, y + 2))
            sheet.paste(image, (x, y + _LINE_HEIGHT))
    return sheet


def _draw_channel_masks(
    picture: Image.Image, masks: Masks, title: Lettering, labels: Sequence[Lettering]
) -> Image.Image:
    """Draws a row for each word, showing the mask on the image's channels when it was chosen."""
    colours, max_deviation = mask_colours(masks)
    strip = Image.fromarray(colours).resize(
        (1024, _LINE_HEIGHT * len(labels)), Image.Resampling.NEAREST
    )
    left = picture.width + 2 * _GAP
    strip_left = left + max(label.width for label in labels)
    legend = lettering(
        f"Text-conditional attention is over channels, not spatial positions: "
        f"{masks.shape[1]} channels, "
        f"weighted from {1 - max_deviation:.2f} (blue) through 1 (white) "
        f"to {1 + max_deviation:.2f} (red)"
    )
    height = max(picture.height, strip.height) + _LINE_HEIGHT + _GAP
    sheet = _titled_sheet(title, strip_left + max(strip.width, legend.width), height)
    sheet.paste(legend, (strip_left, _TITLE_HEIGHT + 2))
    sheet.paste(picture, (_GAP, _TITLE_HEIGHT + _LINE_HEIGHT))
    sheet.paste(strip, (strip_left, _TITLE_HEIGHT + _LINE_HEIGHT))
    for row, label in enumerate(labels, start=1):
        sheet.paste(label, (left, _TITLE_HEIGHT + row * _LINE_HEIGHT + 2))
    return sheet


def mask_colours(masks: Masks) -> tuple[UInt8[np.ndarray, "tokens channels 3"], float]:
    """Returns the masks as colours, and the largest distance of any value from 1.

    A value of 1 is white. At that largest distance, a value is fully blue below 1 or red above it.
    """
    max_deviation = max(np.abs(masks - 1).max(), 1e-6)
    rgba = _colour_map("RdBu_r")(0.5 + (masks - 1) / (2 * max_deviation), bytes=True)
    return rgba[..., :3], max_deviation


def _colour_map(name: str) -> Callable[..., np.ndarray]:
    import matplotlib  # This is slow to import, and only drawing needs it.

    return matplotlib.colormaps[name]


def _titled_sheet(title: Lettering, width: int, height: int) -> Image.Image:
    """Returns a white picture with the title at the top, and room of this size below it."""
    sheet = Image.new("RGB", (_GAP + max(width, title.width), _TITLE_HEIGHT + height), "white")
    sheet.paste(title, (_GAP, _GAP // 2))
    return sheet


def overlay(backdrop: Backdrop, weights: Float[np.ndarray, "height width"]) -> Image.Image:
    """Draws an attention map over the picture as a heat map, scaled to the map's own maximum."""
    picture = backdrop.picture
    left, top, width, height = backdrop.to_picture_pixels(backdrop.seen)
    scaled = Image.fromarray((weights / weights.max()).astype(np.float32))
    canvas = Image.new("F", picture.size)
    canvas.paste(
        scaled.resize((max(width, 1), max(height, 1)), Image.Resampling.BILINEAR), (left, top)
    )
    heat = np.asarray(canvas)
    colour = _colour_map("inferno")(heat * 0.9)[..., :3] * 255
    grey = np.asarray(picture.convert("L"))[..., None]
    return Image.fromarray((0.45 * grey + 0.55 * colour).astype(np.uint8))
