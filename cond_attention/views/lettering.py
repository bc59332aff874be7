"""Users' text in pictures: in a font that has its characters, and the right way round."""

import contextlib
import functools
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont, features

from cond_attention.data.fonts import font_file
from cond_attention.reading.decoding.direction import to_visual_order
from cond_attention.runtime.console import one_line


class _Face(NamedTuple):
    file: str
    characters: frozenset[int]


def lettering(*parts: str, size: int = 15, bold: bool = False) -> Image.Image:
    """Black on white, the parts side by side. Each has its own direction and font."""
    shown = [_drawable(one_line(part), size, bold) for part in parts]
    widths = [round(font.getlength(text)) + size * 2 // 3 for text, font in shown]
    picture = Image.new("L", (sum(widths), round(1.4 * size)), "white")
    for index, (text, font) in enumerate(shown):
        ImageDraw.Draw(picture).text((sum(widths[:index]), size), text, "black", font, "ls")
    return picture


def _drawable(text: str, size: int, bold: bool) -> tuple[str, ImageFont.FreeTypeFont]:
    """A character that no installed font has is written as its code point."""
    needed = {ord(c) for c in text if unicodedata.category(c) != "Cf"}
    best = _face(str(font_file("DejaVuSans-Bold" if bold else "DejaVuSans")))
    for face in () if needed <= best.characters else _installed():
        if len(needed - face.characters) < len(needed - best.characters):
            best = face
        if needed <= best.characters:
            break
    if not features.check("raqm"):  # Pillow's own layout goes from left to right.
        text = to_visual_order(text)
    missing = needed - best.characters
    text = "".join(f"[U+{ord(c):04X}]" if ord(c) in missing else c for c in text)
    return text, _font(best.file, size)


def _installed() -> Iterator[_Face]:
    """Those that can write a code point, and be drawn at any size."""
    for file in _font_files():
        with contextlib.suppress(OSError, RuntimeError):
            if (face := _face(file)).characters.issuperset(b"[U+0A]") and _font(file, 15):
                yield face


@functools.cache
def _font_files() -> list[str]:
    from matplotlib import font_manager

    return sorted(file for file in font_manager.findSystemFonts() if "LastResort" not in file)


@functools.cache
def _face(file: str) -> _Face:
    from matplotlib import ft2font  # Slow to import, and only drawing needs it.

    return _Face(file, frozenset(ft2font.FT2Font(file).get_charmap()))


@functools.cache
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
