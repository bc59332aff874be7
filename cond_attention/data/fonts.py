"""Loads the fonts that come with Matplotlib, which are the same on every machine."""

import functools
from pathlib import Path

from PIL import ImageFont


def font_file(name: str) -> Path:
    import matplotlib  # It is slow to import, and only rendering needs it.

    return Path(matplotlib.get_data_path()) / "fonts" / "ttf" / f"{name}.ttf"


@functools.cache
def font(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file(name), size, layout_engine=ImageFont.Layout.BASIC)
