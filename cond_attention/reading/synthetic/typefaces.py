"""Typefaces, which draw glyphs of one height from a font file, a grid of dots or seven segments."""

import functools
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

CAPITAL_HEIGHT = 28  # In pixels. Every typeface is scaled to this height.
_OVERSAMPLING = 4  # Dots and segments are drawn this many times larger, and then reduced.
# Segment "a" is the top one, "b" to "f" follow clockwise, and "g" is in the middle.
_LIT_SEGMENTS = {
    **{"0": "abcdef", "1": "bc", "2": "abged", "3": "abgcd", "4": "fgbc", "5": "afgcd"},
    **{"6": "afgecd", "7": "abc", "8": "abcdefg", "9": "abcdfg", "-": "g", " ": ""},
}


class Glyph(NamedTuple):
    """A rendered character, cropped to its visible pixels."""

    mask: Image.Image
    left: float  # The mask's offset from the pen position, which is on the baseline.
    top: float
    advance: float  # How far the pen moves after this character.


def draw_glyph(font: ImageFont.FreeTypeFont, character: str) -> Glyph:
    left, top, right, bottom = map(int, font.getbbox(character, anchor="ls"))
    mask = Image.new("L", (right - left + 1, bottom - top + 1))
    ImageDraw.Draw(mask).text((-left, -top), character, 255, font, "ls")
    ink = mask.getbbox() or (0, 0, 1, 1)
    return Glyph(mask.crop(ink), left + ink[0], top + ink[1], font.getlength(character))


def open_font(path: Path, size: float) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


class Typeface:
    """The characters that a typeface has, and their glyphs, which are cached on first use."""

    def __init__(self, characters: str) -> None:
        self.listed = characters
        self.characters = frozenset(characters + " ")
        self.glyph = functools.cache(self.draw)

    def draw(self, character: str) -> Glyph:
        raise NotImplementedError

    @functools.cached_property
    def pitch(self) -> float:
        """The advance of a typical character, in pixels."""
        samples = [c for c in "nEa5" if c in self.characters] or self.listed[:1]
        return sum(self.glyph(c).advance for c in samples) / len(samples)


class OutlineTypeface(Typeface):
    """The typeface of a scalable font."""

    def __init__(self, path: Path, characters: str) -> None:
        super().__init__(characters)
        self._path = path

    def draw(self, character: str) -> Glyph:
        return draw_glyph(self._font, character)

    @functools.cached_property
    def _font(self) -> ImageFont.FreeTypeFont:
        """Loads the font at the size that makes a capital about `CAPITAL_HEIGHT` pixels tall."""
        font = open_font(self._path, 100)
        heights = (draw_glyph(font, c).mask.height for c in "Hh8" if c in self.characters)
        return font.font_variant(size=100 * CAPITAL_HEIGHT / max(next(heights, 78), 25))


class DottedTypeface(Typeface):
    """A bitmap font whose pixels are printed as dots or blocks, as on a receipt or a display.

    `seed` chooses the shape of the dots.
    """

    def __init__(self, path: Path, characters: str, size: int, seed: int) -> None:
        super().__init__(characters)
        self._font = open_font(path, size)
        rows = draw_glyph(self._font, "H" if "H" in self.characters else "h").mask.height
        rng = Random(f"{path.name} {seed}")
        self._cell_height = CAPITAL_HEIGHT / rows
        self._cell_width = self._cell_height * rng.uniform(0.75, 1.15)
        # A fine grid shows no gaps between its dots.
        shape = rng.choice(("block", "round", "round", "square", "rows")) if rows < 13 else "block"
        x, y = abs(np.mgrid[:6, :6] - 2.5) / 6
        distance = {"round": np.hypot(x, y), "square": np.maximum(x, y), "rows": x}.get(
            shape, 0 * x
        )
        self._dot = (255 * (6 * (rng.uniform(0.42, 0.58) - distance) + 0.5).clip(0, 1)).astype("u1")

    def draw(self, character: str) -> Glyph:
        mask, left, top, advance = draw_glyph(self._font, character)
        dots = Image.fromarray(np.kron(np.asarray(mask) > 127, self._dot))
        width, height = self._cell_width, self._cell_height
        size = max(round(mask.width * width), 1), max(round(mask.height * height), 1)
        resized = dots.resize(size, Image.Resampling.HAMMING)
        return Glyph(resized, left * width, top * height, advance * width)


class SegmentTypeface(Typeface):
    """A seven-segment display, whose proportions `seed` chooses."""

    def __init__(self, seed: int) -> None:
        super().__init__("0123456789-.:")
        rng = Random(seed)
        self._width = CAPITAL_HEIGHT * rng.uniform(0.42, 0.68)
        self._stroke = CAPITAL_HEIGHT * rng.uniform(0.065, 0.16)
        self._gap = rng.uniform(0.1, 1.2)  # Between the ends of two segments.
        self._spacing = self._stroke * rng.uniform(1.2, 1.7) + rng.uniform(1, 4)
        self._is_pointed = rng.random() < 0.75
        self._unlit = rng.choice((0, 0, rng.randint(12, 45)))  # An unlit segment may show faintly.
        self._point_advance = rng.choice((0, 0, self._stroke * rng.uniform(1, 2)))
        other_forms = {"6": "fgecd", "7": "fabc", "9": "abcfg"}
        self._lit = _LIT_SEGMENTS | {c: lit for c, lit in other_forms.items() if rng.random() < 0.3}

    def draw(self, character: str) -> Glyph:
        if character in ".:":
            return self._points(character)
        size = round(self._width), CAPITAL_HEIGHT
        mask = Image.new("L", (size[0] * _OVERSAMPLING, size[1] * _OVERSAMPLING))
        for name, outline in self._outlines().items():
            level = 255 if name in self._lit[character] else self._unlit
            ImageDraw.Draw(mask).polygon((outline * _OVERSAMPLING).ravel().tolist(), level)
        return Glyph(mask.reduce(_OVERSAMPLING), 0, -CAPITAL_HEIGHT, size[0] + self._spacing)

    def _outlines(self) -> dict[str, np.ndarray]:
        """Returns the six corners of each segment."""
        half = self._stroke / 2
        corners = np.array([[x, y] for y in (0, 0.5, 1) for x in (0, 1)])
        corners = half + corners * [self._width - 2 * half, CAPITAL_HEIGHT - 2 * half]
        ends = {"a": "01", "b": "13", "c": "35", "d": "45", "e": "24", "f": "02", "g": "23"}
        outlines = {}
        for name, pair in ends.items():
            start, end = corners[list(map(int, pair))]
            along = np.sign(end - start)
            start, end = start + self._gap * along, end - self._gap * along
            across = half * along[::-1]
            inset = half * along * (1 if self._is_pointed else 0.3)
            sides = [start + inset + across, end - inset + across, end, end - inset - across]
            outlines[name] = np.array([start, *sides, start + inset - across])
        return outlines

    def _points(self, character: str) -> Glyph:
        """Draws a colon, or a decimal point, which usually sits in the gap between two digits."""
        side = max(round(self._stroke), 2)
        if character == ".":
            left = (self._point_advance - self._spacing - side) / 2
            return Glyph(Image.new("L", (side, side), 255), left, -side, self._point_advance)
        mask = Image.new("L", (side, 11 + side), 255)
        mask.paste(0, (0, side, side, 11))
        return Glyph(mask, 0, -(CAPITAL_HEIGHT + mask.height) / 2, side + self._spacing)
