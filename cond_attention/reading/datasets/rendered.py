"""Synthetic house numbers, for the demo."""

import functools

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from cond_attention.data.fonts import font
from cond_attention.data.pixels.crops import Box
from cond_attention.data.records import Record

FONTS = (
    *(f"DejaVuSans{style}" for style in ("", "-Bold", "-Oblique", "-BoldOblique")),
    *(f"DejaVuSansMono{style}" for style in ("", "-Bold")),
    *(f"DejaVuSerif{style}" for style in ("", "-Bold", "-Italic", "-BoldItalic")),
    *(f"STIXGeneral{style}" for style in ("", "Bol", "Italic", "BolIta")),
    *("cmss10", "cmb10", "cmtt10"),
)
_FONT_SIZE = 36


def house_number(name: str, rng: np.random.Generator) -> Record:
    """Renders a random number of one to five digits as a record."""
    length = rng.choice(5, p=[0.18, 0.38, 0.3, 0.11, 0.03]) + 1
    text = "".join(map(str, rng.integers(10, size=length)))
    image, box = render(text, rng)
    return Record(name, (text,), box, image)


def render(text: str, rng: np.random.Generator) -> tuple[Image.Image, Box]:
    """Renders the text in a random font and colours, with blur and noise.

    Returns the image and the text's box.
    """
    name = FONTS[rng.integers(len(FONTS))]
    glyphs = [_glyph(character, name) for character in text]
    gap = int(rng.integers(0, 9))
    slope = rng.normal(0, 0.06)
    lefts = np.cumsum([0] + [max(glyph.width, 12) + gap for glyph in glyphs])
    tops = np.rint(lefts * slope + rng.normal(0, 0.5, len(lefts))).astype(int)
    width = int(lefts[-1]) - gap
    tops -= tops[:-1].min()
    height = int(max(top + glyph.height for top, glyph in zip(tops, glyphs, strict=False)))
    x, y = 16 + width // 4, 16

    background, foreground = _colours(rng)
    image = Image.new("RGB", (width + 2 * x, height + 2 * y), background)
    draw = ImageDraw.Draw(image)
    if rng.random() < 0.5:  # Add a rectangle that stands for a plaque or the edge of a door.
        left, top, right, bottom = rng.uniform(2, 14, 4)
        frame = (x - left, y - top, x + width + right, y + height + bottom)
        image.paste(_colours(rng)[0], (0, 0, *image.size))
        draw.rectangle(frame, background, outline=foreground, width=int(rng.integers(0, 3)))
    for left, top, glyph in zip(lefts, tops, glyphs, strict=False):
        image.paste(
            foreground, (x + int(left) + max(12 - glyph.width, 0) // 2, y + int(top)), glyph
        )

    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(rng.uniform(0.2, 1.9))), np.float32)
    light = np.linspace(rng.uniform(0.75, 1.15), rng.uniform(0.75, 1.15), image.width)[:, None]
    lit = pixels * light + rng.normal(0, rng.uniform(0, 5), (*pixels.shape[:2], 1))
    margins = rng.uniform(-1, 4, 4)  # Boxes that people annotate are a little loose.
    box = Box(
        x - margins[0],
        y - margins[1],
        width + margins[0] + margins[2],
        height + margins[1] + margins[3],
    )
    return Image.fromarray(lit.clip(0, 255).astype(np.uint8)), box


@functools.cache
def _glyph(character: str, font_name: str) -> Image.Image:
    mask = Image.new("L", (2 * _FONT_SIZE, 2 * _FONT_SIZE))
    ImageDraw.Draw(mask).text((_FONT_SIZE // 2, 0), character, 255, font(font_name, _FONT_SIZE))
    return mask.crop(mask.getbbox())


def _colours(rng: np.random.Generator) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Returns two muted colours whose brightness differs enough to read one on the other."""
    dark = rng.uniform(10, 150)
    levels = rng.permutation([dark, rng.uniform(dark + 50, 240)])
    background, foreground = (
        (levels[:, None] + rng.normal(0, 14, (2, 3))).clip(0, 255).astype(int).tolist()
    )
    return tuple(background), tuple(foreground)
