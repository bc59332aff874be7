"""Sets a line of text as a list of stamps, which are glyphs with their places on a flat page."""

import math
from random import Random
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from cond_attention.reading.alphabet import UNKNOWN
from cond_attention.reading.synthetic.corpus import Corpus
from cond_attention.reading.synthetic.phrases import weighted
from cond_attention.reading.synthetic.typefaces import CAPITAL_HEIGHT, Typeface

Corners = Float[np.ndarray, "characters 4 2"]
# For each medium, how often it uses each kind of font.
_FONT_KINDS = {
    "sign": {"display": 42, "body": 52, "mono": 3, "bitmap": 3},
    "paper": {"display": 5, "body": 43, "mono": 20, "bitmap": 32},
    "screen": {"display": 8, "body": 72, "mono": 14, "bitmap": 6},
    "segments": {"segments": 1},
}
_KERNED = {a + b for a in "TVWYPF" for b in "Aaceo.,"} | {a + b for a in "AL" for b in "TVWY"}
_NO_INK = Image.new("L", (1, 1))


class Stamp(NamedTuple):
    """The mask of a glyph, border or emblem, with its position on the flat page."""

    mask: Image.Image
    x: float  # The centre, in page pixels.
    y: float
    width: float  # The size before rotation.
    height: float
    angle: float = 0.0  # Clockwise, in radians.


class Style(NamedTuple):
    """How a line is set. Distances are in page pixels."""

    typeface: Typeface
    unlisted: Typeface | None  # This supplies a glyph wherever the text has `UNKNOWN`.
    tracking: float  # The extra space between letters.
    space: float  # The width of a space.
    kerning: float  # How much closer pairs such as "To" are set.
    jitter: float  # The deviation of the glyphs from the baseline.

    def renderable_text(self, text: str) -> str:
        """Returns the text with each unsupported character in its other case, or else removed."""
        supported = (
            self.typeface.characters | {UNKNOWN} if self.unlisted else self.typeface.characters
        )
        cased = (c if c in supported else c.swapcase() for c in text)
        return " ".join("".join(c for c in cased if c in supported).split())


def random_style(text: str, medium: str, corpus: Corpus, rng: Random) -> Style:
    """Returns a style that suits the medium, in a typeface that has the text if one is found."""
    kind = weighted(rng, _FONT_KINDS[medium])
    needed = set(text.upper() if text.isascii() else text) - {UNKNOWN}
    for _ in range(12):
        typeface = corpus.typeface(rng, kind)
        if needed <= typeface.characters:
            break
        kind = kind if rng.random() < 0.7 or medium == "segments" else "body"
    unlisted_kind = "script" if 2 * UNKNOWN in text else "symbol"
    has_unlisted = UNKNOWN in text and corpus.has_fonts(unlisted_kind)
    unlisted = corpus.typeface(rng, unlisted_kind) if has_unlisted else None

    # Only in a word can a wide gap between two characters be told from a space.
    is_word = text.isalpha() and len(text) > 2
    trackings = rng.gauss(0, 0.7), rng.uniform(-2.5, 4.5), rng.uniform(4, 22)
    weights = (6, 3, is_word) if medium == "sign" else (8, 1.2, 0.25 * is_word)
    tracking = rng.choices(trackings, weights)[0]
    narrowest = 0.9 if medium == "sign" else 0.55  # Print is regular enough for narrow spaces.
    space = max(typeface.glyph(" ").advance, 0.3 * CAPITAL_HEIGHT)
    space *= rng.triangular(narrowest, 1.4, 1)
    kerning = rng.choice((0, 2.5)) if kind in ("body", "display") else 0
    jitter = rng.choices(
        (0, 0.5, 1.5), (7, 2, 0.7) if medium == "sign" else (9, medium == "paper", 0)
    )[0]
    return Style(typeface, unlisted, tracking, space + abs(tracking), kerning, jitter)


def set_line(text: str, style: Style, rng: Random, widest_gap: float = 1.0) -> list[Stamp]:
    """Returns one stamp per character, on a line that starts at x = 0 and has baseline y = 0.

    A space may be up to `widest_gap` times as wide as usual.
    """
    stamps: list[Stamp] = []
    pen = 0.0
    for index, character in enumerate(text):
        if character == " ":
            advance = style.space * (rng.uniform(1, widest_gap) if rng.random() < 0.3 else 1)
            stamps.append(Stamp(_NO_INK, pen + advance / 2, -CAPITAL_HEIGHT / 2, advance / 2, 1))
            pen += advance + style.tracking
            continue
        if character == UNKNOWN and style.unlisted:
            mask, left, top, advance = style.unlisted.glyph(rng.choice(style.unlisted.listed))
        else:
            mask, left, top, advance = style.typeface.glyph(character)
        if style.kerning and text[index - 1 : index + 1] in _KERNED:
            pen -= style.kerning
        width, height = mask.size
        y = top + height / 2 + (rng.gauss(0, style.jitter) if style.jitter else 0)
        angle = rng.gauss(0, 0.1) if style.jitter > 1 else 0.0
        stamps.append(Stamp(mask, pen + left + width / 2, y, width, height, angle))
        pen += advance + style.tracking * bool(advance)
    return stamps


def right_edge(stamps: list[Stamp]) -> float:
    return stamps[-1].x + stamps[-1].width / 2


def translated(stamps: list[Stamp], dx: float, dy: float) -> list[Stamp]:
    return [Stamp(s.mask, s.x + dx, s.y + dy, s.width, s.height, s.angle) for s in stamps]


def scaled(stamps: list[Stamp], scale: float) -> list[Stamp]:
    """Scales the stamps about the origin, and drops their rotation."""

    def scale_one(mask: Image.Image, *geometry: float) -> Stamp:
        x, y, width, height = (scale * value for value in geometry)
        resized = mask.resize((math.ceil(width), math.ceil(height)), Image.Resampling.BILINEAR)
        return Stamp(resized, x, y, width, height)

    return [scale_one(*stamp[:5]) for stamp in stamps]


def with_large_initial(stamps: list[Stamp], rng: Random) -> list[Stamp]:
    """Enlarges the first letter of a line, as small capitals do."""
    [initial] = scaled(stamps[:1], rng.uniform(1.15, 1.5))
    return [initial, *translated(stamps[1:], right_edge([initial]) - right_edge(stamps[:1]), 0)]


def bent(stamps: list[Stamp], rng: Random) -> list[Stamp]:
    """Moves a line of stamps onto a random arc, and usually rotates them to follow it."""
    length = max(right_edge(stamps), CAPITAL_HEIGHT)
    largest_angle = min(2.3, length / CAPITAL_HEIGHT / 2 + 0.25, 22 * CAPITAL_HEIGHT / length)
    arc_angle = rng.uniform(0.25, largest_angle) * rng.choice((1, 1, -1))
    radius = length / arc_angle
    upright = rng.random() < 0.15

    def move_to_arc(stamp: Stamp) -> Stamp:
        angle = (stamp.x - length / 2) / radius
        distance = radius - stamp.y - CAPITAL_HEIGHT * 0.3
        x = length / 2 + distance * math.sin(angle)
        y = radius - distance * math.cos(angle)
        return stamp._replace(x=x, y=y, angle=0 if upright else angle)

    return list(map(move_to_arc, stamps))


def stacked(stamps: list[Stamp], rng: Random) -> list[Stamp]:
    """Sets the glyphs one under another, and turns that column anticlockwise into a line."""
    pitch = CAPITAL_HEIGHT * rng.uniform(1.12, 1.8)
    is_centred = rng.random() < 0.8
    return [
        Stamp(
            stamp.mask.transpose(Image.Transpose.ROTATE_90),
            CAPITAL_HEIGHT + index * pitch + stamp.y,
            -CAPITAL_HEIGHT / 2 if is_centred else -stamp.width / 2,
            stamp.height,
            stamp.width,
        )
        for index, stamp in enumerate(stamps)
    ]


def corners_of(stamps: list[Stamp]) -> Corners:
    """Returns the four corners of each stamp's rotated rectangle, in page coordinates."""
    x, y, width, height, angle = np.array([stamp[1:] for stamp in stamps]).T
    centres = x + 1j * y
    half_diagonals = np.outer(width, [-0.5, 0.5, 0.5, -0.5]) + np.outer(
        height, [-0.5j, -0.5j, 0.5j, 0.5j]
    )
    corners = centres[:, None] + half_diagonals * np.exp(1j * angle)[:, None]
    return corners[..., None].view(float)


def printed_on(size: tuple[int, int], stamps: list[Stamp], left: float, top: float) -> Image.Image:
    """Returns the mask of the stamps, in the window of the page with this size and corner."""
    page = Image.new("L", size)
    for mask, x, y, _, _, angle in stamps:
        if angle:
            mask = mask.rotate(-math.degrees(angle), Image.Resampling.BILINEAR, expand=True)
        width, height = mask.size
        column, row = round(x - left - width / 2), round(y - top - height / 2)
        if -height < row < size[1] and -width < column < size[0]:
            page.paste(255, (column, row, column + width, row + height), mask)
    return page
