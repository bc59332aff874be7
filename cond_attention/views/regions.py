"""Draws the regions of an image, and the attention of each region's characters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from cond_attention.data.pixels.crops import Box
from cond_attention.views.lettering import lettering
from cond_attention.views.pictures import Attention, Backdrop, fitted, thumbnail

_OVERVIEW_SIDE = 900
_STRIP_SIZE = 900, 40  # A region's picture fits in this width and height.
_GAP = 8
# Successive characters take these colours in turn (Okabe and Ito 2008).
_COLOURS = np.array([[213, 94, 0], [0, 114, 178], [0, 158, 115], [204, 121, 167]], np.float32)


class RegionView(NamedTuple):
    """What is drawn of one region."""

    text: str
    confidence: float
    corners: Sequence[Sequence[float]]
    crop: Image.Image
    attention: Attention  # Its maps cover the crop.

    def backdrop(self) -> Backdrop:
        return Backdrop(thumbnail(self.crop), self.crop.size, Box(0, 0, *self.crop.size))


def overview(image: Image.Image) -> Image.Image:
    """Resizes an image so that the outlines of its regions can be told apart."""
    return fitted(image, (_OVERVIEW_SIDE, _OVERVIEW_SIDE), most=3)


def with_outlines(backdrop: Backdrop, regions: Sequence[RegionView]) -> Image.Image:
    """Returns a copy of the picture with each region outlined, and numbered if one of several."""
    picture = backdrop.picture.copy()
    draw = ImageDraw.Draw(picture)
    scale = np.divide(picture.size, backdrop.size)
    for number, region in enumerate(regions, start=1):
        corners = np.multiply(region.corners, scale)
        draw.polygon(
            corners.ravel().tolist(), outline=(0, 170, 0), width=2 if len(regions) < 20 else 1
        )
        if len(regions) > 1:
            x, y = corners[0].clip((16, 0))
            draw.text(
                (x - 1, y),
                str(number),
                (200, 0, 0),
                anchor="ra",
                stroke_width=1,
                stroke_fill="white",
            )
    return picture


def attention_strip(region: RegionView) -> Image.Image:
    """Draws all of a region's maps over its crop, each character's in the next of four colours."""
    scale = min(np.divide(_STRIP_SIZE, region.crop.size))
    size = max(round(region.crop.width * scale), 1), max(round(region.crop.height * scale), 1)
    crop = region.crop.resize(size, Image.Resampling.BICUBIC)
    if not region.attention:
        return crop
    maps = min(region.attention.values(), key=np.size)
    maps = (
        maps
        / maps.max(axis=(1, 2), keepdims=True)
        * np.array([c != " " for c in region.text])[:, None, None]
    )
    colours = _COLOURS[maps.argmax(axis=0) % len(_COLOURS)]
    tint = np.dstack([colours, 150 * maps.max(axis=0)]).astype(np.uint8)
    layer = Image.fromarray(tint).resize(size, Image.Resampling.BILINEAR)
    return Image.alpha_composite(crop.convert("L").convert("RGBA"), layer).convert("RGB")


def draw_regions(backdrop: Backdrop, regions: Sequence[RegionView]) -> Image.Image:
    """Draws the outlined image, and beside it each region's text over its attention, in columns."""
    picture = with_outlines(backdrop, regions)
    blocks = [
        (lettering(f"{number}. {region.text}", f"{region.confidence:.2f}"), attention_strip(region))
        for number, region in enumerate(regions, start=1)
    ]
    heights = [label.height + strip.height + _GAP for label, strip in blocks]
    room = max(picture.height, *heights, sum(heights) // 3 + max(heights))
    places = []
    left, top, right = picture.width + 2 * _GAP, _GAP, 0
    for block, height in zip(blocks, heights, strict=True):
        if top + height > room + _GAP:
            left, top = right + 2 * _GAP, _GAP
        places.append((left, top))
        right = max(right, *(left + part.width for part in block))
        top += height
    sheet = Image.new("RGB", (right + _GAP, room + 2 * _GAP), "white")
    sheet.paste(picture, (_GAP, _GAP))
    for (label, strip), (left, top) in zip(blocks, places, strict=True):
        sheet.paste(label, (left, top))
        sheet.paste(strip, (left, top + label.height))
    return sheet
