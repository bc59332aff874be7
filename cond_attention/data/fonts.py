"""The fonts that come with Matplotlib, which are the same on every machine."""

import functools
from pathlib import Path

from PIL import ImageFont


@functools.cache
def font(name: str, size: int) -> ImageFont.FreeTypeFont:
    import matplotlib  # Slow to import, and only drawing needs it.

    path = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / f"{name}.ttf"
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
