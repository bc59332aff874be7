"""Renders users' text for pictures, in a font that has its characters and in its own direction."""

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
    """A font file, and the code points that it has glyphs for."""

    file: str
    characters: frozenset[int]


def lettering(*parts: str, size: int = 15, bold: bool = False) -> Image.Image:
    """Returns a picture of the parts side by side, in black on white.

    Each part gets its own font and direction.
    """
    texts_and_fonts = [_drawable(one_line(part), size, bold) for part in parts]
    widths = [round(font.getlength(text)) + size * 2 // 3 for text, font in texts_and_fonts]
    picture = Image.new("L", (sum(widths), round(1.4 * size)), "white")
    for index, (text, font) in enumerate(texts_and_fonts):
        ImageDraw.Draw(picture).text((sum(widths[:index]), size), text, "black", font, "ls")
    return picture


def _drawable(text: str, size: int, bold: bool) -> tuple[str, ImageFont.FreeTypeFont]:
    """Returns the text as it should be drawn, and the font that has most of its characters.

    A character that this font lacks is replaced by its code point, such as [U+4EAC].
    """
    needed = {ord(character) for character in text if unicodedata.category(character) != "Cf"}
    best = _face(str(font_file("DejaVuSans-Bold" if bold else "DejaVuSans")))
    for face in () if needed <= best.characters else _installed_faces():
        if len(needed - face.characters) < len(needed - best.characters):
            best = face
        if needed <= best.characters:
            break
    if not features.check("raqm"):  # Without Raqm, Pillow lays out all text from left to right.
        text = to_visual_order(text)
    missing = needed - best.characters
    text = "".join(
        f"[U+{ord(character):04X}]" if ord(character) in missing else character
        for character in text
    )
    return text, _font(best.file, size)


def _installed_faces() -> Iterator[_Face]:
    """Yields the installed fonts that are scalable and can spell out a code point as [U+...]."""
    for file in _font_files():
        with contextlib.suppress(OSError, RuntimeError):
            face = _face(file)
            if face.characters.issuperset(b"[U+0A]") and _font(file, 15):
                yield face


@functools.cache
def _font_files() -> list[str]:
    from matplotlib import font_manager

    return sorted(file for file in font_manager.findSystemFonts() if "LastResort" not in file)


@functools.cache
def _face(file: str) -> _Face:
    from matplotlib import ft2font  # This is slow to import, and only drawing needs it.

    return _Face(file, frozenset(ft2font.FT2Font(file).get_charmap()))


@functools.cache
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
