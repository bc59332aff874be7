"""Typesets text on a line, an arc or two lines, with neighbouring text, borders and emblems."""

import math
from random import Random
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageChops, ImageDraw

from cond_attention.reading.datasets.camera import (
    Stamp,
    corners_of,
    project_points,
    random_view,
    render_mask,
)
from cond_attention.reading.datasets.corpus import CAPITAL_HEIGHT, Corpus, Typeface
from cond_attention.reading.datasets.phrases import phrase


class TextMasks(NamedTuple):
    """Typeset and cropped text, before it is coloured."""

    text: Image.Image  # The alpha mask of the text and its neighbouring text.
    decorations: Image.Image | None  # The alpha mask of small print, borders and emblems.
    # Centre x, centre y, half width and half height, as fractions of the image's size.
    boxes: Float[np.ndarray, "characters 4"]
    capital_height: float  # In the crop's pixels.


def set_text(text: str, typeface: Typeface, corpus: Corpus, rng: Random) -> TextMasks:
    """Typesets the text in a random layout, and returns its masks from a random viewpoint.

    The text may be broken into two lines at a space, bent along an arc, or set as a plaque. A
    plaque resembles a licence plate: it has a border, and may have small print and emblems.
    """
    # Tracking is the extra space between letters, in pixels.
    tracking = rng.choices((rng.gauss(0, 1), rng.uniform(-3, 5), rng.uniform(4, 22)), (6, 3, 1))[0]
    spaces = [i for i, c in enumerate(text) if c == " " and max(i, len(text) - i) < 15]
    line_break = rng.choice(spaces) if spaces and rng.random() < 0.4 else 0  # 0 means one line.
    stamps = _set_line(text[:line_break] if line_break else text, typeface, tracking, rng)
    if line_break:
        second_line = _set_line(text[line_break + 1 :], typeface, tracking, rng)
        x = rng.choice((0, 0.5, 0.5, 1)) * (_right_edge(stamps) - _right_edge(second_line))
        second_line = _translate(second_line, x, CAPITAL_HEIGHT * rng.uniform(1.15, 1.6))
        # The space at the break gets an empty stamp, so that every character has a box.
        stamps += [stamps[-1]._replace(mask=Image.new("L", (1, 1))), *second_line]
    curved = not line_break and len(text) > 2 and rng.random() < 0.07
    stamps = _bend(stamps, rng) if curved else stamps
    corners = corners_of(stamps)
    left, top = corners.min(axis=(0, 1))
    right, bottom = corners.max(axis=(0, 1))
    is_code = 4 < len(text) < 11 and text.isupper() and any(map(str.isdigit, text))
    plaque = not (curved or line_break) and rng.random() < (0.4 if is_code else 0.06)
    view, size = random_view(corners, plaque, rng)

    def random_line(typeface: Typeface) -> list[Stamp]:
        line = typeface.renderable_text(phrase(corpus, rng)) or "-"
        return _set_line(line, typeface, tracking, rng)

    neighbours: list[Stamp] = []
    decorations: list[Stamp] = []
    # In both loops, side -1 is above or left of the text, and side 1 is below or right of it.
    if not (plaque or curved):
        for side in (-1, 1):
            if rng.random() < 0.16:  # Add a line above or below.
                if side < 0:
                    y = top - CAPITAL_HEIGHT * rng.uniform(0.12, 0.6)
                else:
                    y = bottom + CAPITAL_HEIGHT * rng.uniform(1.1, 1.6)
                line = random_line(typeface)
                neighbours += _translate(line, rng.uniform(-2 * CAPITAL_HEIGHT, right / 2), y)
            if rng.random() < 0.14 and not line_break:  # Add part of a word before or after.
                letters = random_line(typeface)[:3]
                gap = CAPITAL_HEIGHT * rng.uniform(0.2, 0.6) + max(tracking, 0)
                x = left - gap - _right_edge(letters) if side < 0 else right + gap
                neighbours += _translate(letters, x, 0)
    if plaque:
        for side in (-1, 1):
            if rng.random() < 0.8:  # Add small print above or below.
                line = random_line(corpus.typeface(rng))
                scale = rng.uniform(0.18, 0.42)
                small_print = _scale(line, scale)
                if side < 0:
                    y = top - rng.uniform(2, 6)
                else:
                    y = bottom + rng.uniform(2, 6) + CAPITAL_HEIGHT * scale
                x = (right - _right_edge(small_print)) / 2 + rng.gauss(0, 6)
                decorations += _translate(small_print, x, y)
            if rng.random() < 0.2:  # Add an emblem before or after.
                radius = CAPITAL_HEIGHT * rng.uniform(0.3, 0.7)
                x = (left if side < 0 else right) + side * (radius + 3)
                decorations.append(_emblem(x, radius, rng))
        for character, stamp in zip(text, stamps, strict=True):
            if character == " " and rng.random() < 0.5:
                decorations.append(_emblem(stamp.x, CAPITAL_HEIGHT * rng.uniform(0.15, 0.3), rng))
    if plaque or rng.random() < 0.14:
        padding = CAPITAL_HEIGHT * (0.6 if plaque else 0.2)
        decorations += _border(left, top, right, bottom, padding, rng)

    relative_corners = project_points(view, corners) / size
    low, high = relative_corners.min(axis=1), relative_corners.max(axis=1)
    boxes = np.hstack([low + high, high - low]) / 2
    capital_ends = np.array([[right / 2, 0], [right / 2, -CAPITAL_HEIGHT]])
    capital_height = np.ptp(project_points(view, capital_ends)[:, 1])
    decoration_mask = render_mask(decorations, view, size) if decorations else None
    text_mask = render_mask(stamps + neighbours, view, size)
    return TextMasks(text_mask, decoration_mask, boxes, float(capital_height))


def _set_line(text: str, typeface: Typeface, tracking: float, rng: Random) -> list[Stamp]:
    """Returns one stamp per character, on a line that starts at x = 0 and has baseline y = 0."""
    stamps: list[Stamp] = []
    pen = 0.0
    jitter = rng.choice((0, 0, 0, 0, 0, 0, 0, 0.5, 0.5, 1.5))
    # The first letter is sometimes larger, as it is with small capitals.
    initial_scale = rng.uniform(1.15, 1.5) if rng.random() < 0.07 else 1
    for character in text:
        mask, left, top, advance = typeface.glyph(character)
        if character == " ":
            advance = CAPITAL_HEIGHT * rng.uniform(0.35, 0.8) + max(tracking, 0)
            left = int(advance / 2)
            top = -CAPITAL_HEIGHT // 2
        x = left + mask.width / 2
        y = top + mask.height / 2 + rng.gauss(0, jitter)
        stamp = Stamp(mask, x, y, *mask.size)
        if not stamps and initial_scale > 1:
            [stamp] = _scale([stamp], initial_scale)
            advance *= initial_scale
        angle = rng.gauss(0, 0.1)
        stamps.append(stamp._replace(x=pen + stamp.x, angle=angle if jitter > 1 else 0.0))
        pen += advance + tracking + rng.gauss(0, 0.4)
    return stamps


def _right_edge(stamps: list[Stamp]) -> float:
    return stamps[-1].x + stamps[-1].width / 2


def _translate(stamps: list[Stamp], dx: float, dy: float) -> list[Stamp]:
    return [Stamp(s.mask, s.x + dx, s.y + dy, s.width, s.height, s.angle) for s in stamps]


def _scale(stamps: list[Stamp], scale: float) -> list[Stamp]:
    """Scales the stamps about the origin, and drops their rotation."""

    def scale_one(mask: Image.Image, *geometry: float) -> Stamp:
        x, y, width, height = (scale * value for value in geometry)
        resized = mask.resize((math.ceil(width), math.ceil(height)), Image.Resampling.BILINEAR)
        return Stamp(resized, x, y, width, height)

    return [scale_one(*stamp[:5]) for stamp in stamps]


def _bend(stamps: list[Stamp], rng: Random) -> list[Stamp]:
    """Moves a line of stamps onto a random arc, and usually rotates them to follow it."""
    length = max(_right_edge(stamps), CAPITAL_HEIGHT)
    largest_angle = min(2.2, length / CAPITAL_HEIGHT / 2 + 0.25)
    arc_angle = rng.uniform(0.25, largest_angle) * rng.choice((1, 1, -1))
    radius = length / arc_angle
    upright = rng.random() < 0.2

    def move_to_arc(stamp: Stamp) -> Stamp:
        angle = (stamp.x - length / 2) / radius
        distance = radius - stamp.y - CAPITAL_HEIGHT * 0.3
        x = length / 2 + distance * math.sin(angle)
        y = radius - distance * math.cos(angle)
        return stamp._replace(x=x, y=y, angle=0 if upright else angle)

    return list(map(move_to_arc, stamps))


def _border(
    left: float, top: float, right: float, bottom: float, padding: float, rng: Random
) -> list[Stamp]:
    """Returns a border around the box. With sides missing, it is an underline or a sign's edge."""
    # Adding 200 pixels to a gap moves that side off the mask.
    gaps = [rng.uniform(2, 4 + padding) + (200 if rng.random() < 0.4 else 0) for _ in range(4)]
    width, height = int(right - left) + 80, int(bottom - top) + 80
    mask = Image.new("L", (width, height))
    thickness = rng.choice((1, 2, 2, 3, 5, 30))
    box = (
        40 - gaps[0] - thickness,
        40 - gaps[1] - thickness,
        width - 40 + gaps[2] + thickness,
        height - 40 + gaps[3] + thickness,
    )
    ImageDraw.Draw(mask).rounded_rectangle(box, rng.choice((0, 0, 8)), outline=255, width=thickness)
    return [Stamp(mask, (left + right) / 2, (top + bottom) / 2, width, height)]


def _emblem(x: float, radius: float, rng: Random) -> Stamp:
    """Returns a random blob inside an ellipse, which stands for a crest, a logo or a bolt."""
    width = int(2 * radius)
    height = int(radius * rng.uniform(2, 3.5))
    cells = rng.randint(3, 6)
    noise = Image.frombytes("L", (cells, cells), rng.randbytes(cells**2))
    mask = Image.new("L", (width, height))
    ImageDraw.Draw(mask).ellipse((0, 0, width, height), 255)
    blob = noise.resize(mask.size, Image.Resampling.BICUBIC).point([0] * 90 + [255] * 166)
    return Stamp(ImageChops.darker(mask, blob), x, -CAPITAL_HEIGHT / 2, width, height)
