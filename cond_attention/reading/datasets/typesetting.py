"""Sets a text on a line, an arc or two lines, among its neighbours, frames and emblems."""

import math
from random import Random
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageChops, ImageDraw

from cond_attention.reading.datasets.camera import Stamp, corners_of, framed, printed, projected
from cond_attention.reading.datasets.corpus import CAPITAL, Corpus, Typeface
from cond_attention.reading.datasets.phrases import phrase


class Ink(NamedTuple):
    text: Image.Image  # How much of each pixel the text and its like cover.
    others: Image.Image | None  # The same for small print, frames and emblems.
    boxes: Float[np.ndarray, "characters 4"]  # Middle x, y and half width, height, in shares.
    capital: float  # The height of a capital, in pixels.


def set_text(text: str, face: Typeface, corpus: Corpus, rng: Random) -> Ink:
    """Of several words, the last may go on a second line."""
    tracking = rng.choices((rng.gauss(0, 1), rng.uniform(-3, 5), rng.uniform(4, 22)), (6, 3, 1))[0]
    spaces = [i for i, c in enumerate(text) if c == " " and max(i, len(text) - i) < 15]
    broken = rng.choice(spaces) if spaces and rng.random() < 0.4 else 0
    stamps = _line(text[: broken or None], face, tracking, rng)
    if broken:
        below = _line(text[broken + 1 :], face, tracking, rng)
        x = rng.choice((0, 0.5, 0.5, 1)) * (_right(stamps) - _right(below))
        below = _moved(below, x, CAPITAL * rng.uniform(1.15, 1.6))
        stamps += [stamps[-1]._replace(mask=Image.new("L", (1, 1))), *below]
    curved = not broken and len(text) > 2 and rng.random() < 0.07
    stamps = _bent(stamps, rng) if curved else stamps
    corners = corners_of(stamps)
    (left, top), (right, bottom) = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    coded = 4 < len(text) < 11 and text.isupper() and any(map(str.isdigit, text))
    plaque = not (curved or broken) and rng.random() < (0.4 if coded else 0.06)
    view, size = framed(corners, plaque, rng)

    def neighbour(face: Typeface) -> list[Stamp]:
        return _line(face.spelt(phrase(corpus, rng)) or "-", face, tracking, rng)

    around, others = [], []
    for side in (-1, 1) if not (plaque or curved) else ():
        if rng.random() < 0.16:  # The line above or below.
            y = (
                top - CAPITAL * rng.uniform(0.12, 0.6)
                if side < 0
                else bottom + CAPITAL * rng.uniform(1.1, 1.6)
            )
            around += _moved(neighbour(face), rng.uniform(-2 * CAPITAL, right / 2), y)
        if rng.random() < 0.14 and not broken:  # The word before or after.
            beside, gap = neighbour(face)[:3], CAPITAL * rng.uniform(0.2, 0.6) + max(tracking, 0)
            around += _moved(beside, left - gap - _right(beside) if side < 0 else right + gap, 0)
    for side in (-1, 1) if plaque else ():
        if rng.random() < 0.8:
            small = _scaled(neighbour(corpus.typeface(rng)), scale := rng.uniform(0.18, 0.42))
            y = (
                top - rng.uniform(2, 6)
                if side < 0
                else bottom + rng.uniform(2, 6) + CAPITAL * scale
            )
            others += _moved(small, (right - _right(small)) / 2 + rng.gauss(0, 6), y)
        if rng.random() < 0.2:
            reach = CAPITAL * rng.uniform(0.3, 0.7)
            others.append(_emblem((left if side < 0 else right) + side * (reach + 3), reach, rng))
    for character, stamp in zip(text, stamps, strict=True) if plaque else ():
        if character == " " and rng.random() < 0.5:
            others.append(_emblem(stamp.x, CAPITAL * rng.uniform(0.15, 0.3), rng))
    if plaque or rng.random() < 0.14:
        others += _frame(left, top, right, bottom, CAPITAL * (0.6 if plaque else 0.2), rng)

    seen = projected(view, corners) / size
    low, high = seen.min(axis=1), seen.max(axis=1)
    boxes = np.hstack([low + high, high - low]) / 2
    tall = np.ptp(projected(view, np.array([[right / 2, 0], [right / 2, -CAPITAL]]))[:, 1])
    rest = printed(others, view, size) if others else None
    return Ink(printed(stamps + around, view, size), rest, boxes, float(tall))


def _line(text: str, face: Typeface, tracking: float, rng: Random) -> list[Stamp]:
    """The pen starts at 0, on the baseline."""
    stamps: list[Stamp] = []
    pen = 0.0
    uneven = rng.choice((0, 0, 0, 0, 0, 0, 0, 0.5, 0.5, 1.5))
    initial = rng.uniform(1.15, 1.5) if rng.random() < 0.07 else 1  # As with small capitals.
    for character in text:
        mask, left, top, advance = face.glyph(character)
        if character == " ":
            advance = CAPITAL * rng.uniform(0.35, 0.8) + max(tracking, 0)
            left, top = int(advance / 2), -CAPITAL // 2
        x, y = left + mask.width / 2, top + mask.height / 2 + rng.gauss(0, uneven)
        stamp = Stamp(mask, x, y, *mask.size)
        if not stamps and initial > 1:
            [stamp], advance = _scaled([stamp], initial), advance * initial
        stamps.append(stamp._replace(x=pen + stamp.x, angle=rng.gauss(0, 0.1) * (uneven > 1)))
        pen += advance + tracking + rng.gauss(0, 0.4)
    return stamps


def _right(stamps: list[Stamp]) -> float:
    return stamps[-1].x + stamps[-1].width / 2


def _moved(stamps: list[Stamp], x: float, y: float) -> list[Stamp]:
    return [Stamp(s.mask, s.x + x, s.y + y, *s[3:]) for s in stamps]


def _scaled(stamps: list[Stamp], scale: float) -> list[Stamp]:
    def scaled(mask: Image.Image, *numbers: float) -> Stamp:
        x, y, width, height = (scale * number for number in numbers)
        return Stamp(
            mask.resize((math.ceil(width), math.ceil(height)), Image.Resampling.BILINEAR),
            x,
            y,
            width,
            height,
        )

    return [scaled(*stamp[:5]) for stamp in stamps]


def _bent(stamps: list[Stamp], rng: Random) -> list[Stamp]:
    """Along an arc."""
    length = max(_right(stamps), CAPITAL)
    turn = rng.uniform(0.25, min(2.2, length / CAPITAL / 2 + 0.25)) * rng.choice((1, 1, -1))
    radius, upright = length / turn, rng.random() < 0.2

    def bent(s: Stamp) -> Stamp:
        angle, reach = (s.x - length / 2) / radius, radius - s.y - CAPITAL * 0.3
        x, y = length / 2 + reach * math.sin(angle), radius - reach * math.cos(angle)
        return s._replace(x=x, y=y, angle=0 if upright else angle)

    return list(map(bent, stamps))


def _frame(
    left: float, top: float, right: float, bottom: float, room: float, rng: Random
) -> list[Stamp]:
    """A border, or some of its sides: an underline, the edge of a sign."""
    gaps = [rng.uniform(2, 4 + room) + 200 * (rng.random() < 0.4) for _ in range(4)]
    width, height = int(right - left) + 80, int(bottom - top) + 80
    mask, thick = Image.new("L", (width, height)), rng.choice((1, 2, 2, 3, 5, 30))
    box = (
        40 - gaps[0] - thick,
        40 - gaps[1] - thick,
        width - 40 + gaps[2] + thick,
        height - 40 + gaps[3] + thick,
    )
    ImageDraw.Draw(mask).rounded_rectangle(box, rng.choice((0, 0, 8)), outline=255, width=thick)
    return [Stamp(mask, (left + right) / 2, (top + bottom) / 2, width, height)]


def _emblem(x: float, reach: float, rng: Random) -> Stamp:
    """A blot that stands for a crest, a logo or a bolt."""
    width, height = int(2 * reach), int(reach * rng.uniform(2, 3.5))
    cells = rng.randint(3, 6)
    noise = Image.frombytes("L", (cells, cells), rng.randbytes(cells**2))
    mask = Image.new("L", (width, height))
    ImageDraw.Draw(mask).ellipse((0, 0, width, height), 255)
    blot = noise.resize(mask.size, Image.Resampling.BICUBIC).point([0] * 90 + [255] * 166)
    return Stamp(ImageChops.darker(mask, blot), x, -CAPITAL / 2, width, height)
