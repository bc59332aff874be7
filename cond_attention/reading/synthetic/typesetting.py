"""Typesets one text for a crop, with neighbouring text, rules, borders and emblems around it."""

import itertools
import re
from random import Random
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageChops, ImageDraw

from cond_attention.reading.synthetic.camera import (
    Framing,
    View,
    project_points,
    random_view,
    render_mask,
)
from cond_attention.reading.synthetic.corpus import Corpus
from cond_attention.reading.synthetic.phrases import phrase, weighted
from cond_attention.reading.synthetic.sentences import sentence
from cond_attention.reading.synthetic.stamps import (
    Stamp,
    Style,
    bent,
    corners_of,
    random_style,
    right_edge,
    scaled,
    set_line,
    stacked,
    translated,
    with_large_initial,
)
from cond_attention.reading.synthetic.typefaces import CAPITAL_HEIGHT

Edges = tuple[float, float, float, float]  # Left, top, right and bottom, on the page.


class TextMasks(NamedTuple):
    """Typeset and cropped text, before it is coloured."""

    text: Image.Image  # The alpha mask of the text and its neighbouring text.
    decorations: Image.Image | None  # The alpha mask of small print, borders and emblems.
    # Centre x, centre y, half width and half height, as fractions of the image's size.
    boxes: Float[np.ndarray, "characters 4"]
    capital_height: float  # In the crop's pixels.


def random_layout(text: str, medium: str, rng: Random) -> str:
    """Chooses how to arrange a text. A plaque resembles a licence plate."""
    is_short = len(text) < 20
    is_code = bool(re.fullmatch(r"(?=.*\d)[A-Z\d -]{5,10}", text))
    on_sign = medium == "sign"
    weights = {
        "line": 1.0,
        "two lines": 0.25 * (on_sign and is_short and " " in text),
        "arc": 0.1 * (on_sign and 2 < len(text) < 25),
        "plaque": on_sign * is_short * (2.5 if is_code else 0.07),
        "stack": (1 < len(text) < 13 and medium != "segments")
        * (0.055 if text.upper() == text else 0.008),
        "cells": 0.1 * (text.isdigit() and 2 < len(text) < 10 and medium != "segments"),
    }
    return weighted(rng, weights)


def arranged(text: str, style: Style, layout: str, rng: Random) -> list[Stamp]:
    """Returns a stamp for each character of the text, in the given layout."""
    if layout == "two lines":
        line_break = rng.choice([i for i, c in enumerate(text) if c == " "])
        first, second = (
            set_line(x, style, rng) for x in (text[:line_break], text[line_break + 1 :])
        )
        x = rng.choice((0, 0.5, 0.5, 1)) * (right_edge(first) - right_edge(second))
        # The space at the break gets an empty stamp, so that every character has a box.
        space = first[-1]._replace(mask=Image.new("L", (1, 1)))
        return [*first, space, *translated(second, x, CAPITAL_HEIGHT * rng.uniform(1.15, 1.6))]
    if layout == "cells":
        style = style._replace(tracking=rng.uniform(7, 20))
    if layout == "plaque":  # A wide space has room for an emblem.
        style = style._replace(space=style.space * rng.uniform(1, 2.5))
    stamps = set_line(text, style, rng, widest_gap=rng.choice((1, 1, 1, 2, 4)))
    if layout == "stack":
        return stacked(stamps, rng)
    if text.isalpha() and text.isupper() and rng.random() < 0.07:
        stamps = with_large_initial(stamps, rng)
    return bent(stamps, rng) if layout == "arc" else stamps


def set_text(
    text: str, style: Style, layout: str, framing: Framing, corpus: Corpus, rng: Random
) -> TextMasks:
    """Typesets the text with random surroundings, and returns its masks in a random view."""
    stamps = arranged(text, style, layout, rng)
    corners = corners_of(stamps)
    edges: Edges = (*corners.min(axis=(0, 1)).tolist(), *corners.max(axis=(0, 1)).tolist())
    if layout == "plaque":  # A licence plate has narrow letters, and is cropped at its edges.
        stretch = framing.stretch * rng.uniform(0.5, 0.95)
        framing = Framing(framing.distortion / 2, stretch, 0.12, is_plaque=True)
    view = random_view(corners, framing, rng)

    neighbours = _neighbours(edges, view, style, corpus, rng) if layout == "line" else []
    decorations: list[Stamp] = []
    if layout == "plaque":
        decorations = _plaque(
            edges, [s for c, s in zip(text, stamps, strict=True) if c == " "], corpus, rng
        )
    elif layout == "cells":  # Each digit has its own window, as on a meter or a form.
        decorations = _dividers(stamps, rng) + _border(edges, 0.3 * CAPITAL_HEIGHT, rng)
    elif rng.random() < 0.12:
        decorations = _border(edges, 0.3 * CAPITAL_HEIGHT, rng)
    elif layout == "line" and rng.random() < (0.15 if framing.distortion < 0.3 else 0.03):
        decorations = [_rule(view, rng)]

    relative_corners = project_points(view.to_crop, corners) / view.size
    low, high = relative_corners.min(axis=1), relative_corners.max(axis=1)
    middle = edges[2] / 2
    (_, foot), (_, head) = project_points(
        view.to_crop, np.array([[middle, 0], [middle, -CAPITAL_HEIGHT]])
    )
    return TextMasks(
        render_mask(stamps + neighbours, view),
        render_mask(decorations, view) if decorations else None,
        np.hstack([low + high, high - low]) / 2,
        float(abs(foot - head)),
    )


def _neighbours(edges: Edges, view: View, style: Style, corpus: Corpus, rng: Random) -> list[Stamp]:
    """Returns lines above and below, and letters before and after, which the crop cuts off."""
    left, top, right, bottom = edges
    visible_left, visible_top, visible_right, visible_bottom = view.visible

    def other_text(length: int) -> list[Stamp]:
        return set_line(style.renderable_text(sentence(corpus, rng, length)) or "8", style, rng)

    stamps = []
    for room, is_above in ((top - visible_top, True), (visible_bottom - bottom, False)):
        gap = CAPITAL_HEIGHT * rng.uniform(0.05, 0.55)
        if rng.random() < 0.35 and gap < room + 4:
            line = other_text(int(right * rng.uniform(0.5, 1.2) / style.typeface.pitch) + 2)
            y = top - gap if is_above else bottom + gap + CAPITAL_HEIGHT
            stamps += translated(line, rng.uniform(-2 * CAPITAL_HEIGHT, right / 3), y)
    for room, is_before in ((left - visible_left, True), (visible_right - right, False)):
        gap = CAPITAL_HEIGHT * rng.uniform(0.2, 0.6) + max(style.tracking, 0)
        # At most half a letter may show, or else it would belong in the label.
        if rng.random() < 0.2 and gap < room < gap + 0.4 * style.typeface.pitch:
            letters = other_text(3)
            stamps += translated(
                letters, left - gap - right_edge(letters) if is_before else right + gap, 0
            )
    return stamps


def _plaque(edges: Edges, spaces: list[Stamp], corpus: Corpus, rng: Random) -> list[Stamp]:
    """Returns a border, with small print above and below the text and emblems beside it."""
    left, top, right, bottom = edges
    stamps = _border(edges, 0.6 * CAPITAL_HEIGHT, rng)
    for side in (-1, 1):
        if rng.random() < 0.8:
            text = rng.choice((phrase(corpus, rng), sentence(corpus, rng, 16)))
            style = random_style(text, "sign", corpus, rng)
            scale = rng.uniform(0.18, 0.42)
            small_print = scaled(set_line(style.renderable_text(text) or "-", style, rng), scale)
            gap = rng.uniform(2, 6)
            y = top - gap if side < 0 else bottom + gap + CAPITAL_HEIGHT * scale
            stamps += translated(
                small_print, (right - right_edge(small_print)) / 2 + rng.gauss(0, 6), y
            )
        if rng.random() < 0.3:
            radius = CAPITAL_HEIGHT * rng.uniform(0.3, 0.7)
            stamps.append(_emblem((left if side < 0 else right) + side * (radius + 3), radius, rng))
    return stamps + [
        _emblem(space.x, min(max(space.width * rng.uniform(0.5, 1.2), 4), 16), rng)
        for space in spaces
        if rng.random() < 0.6
    ]


def _dividers(stamps: list[Stamp], rng: Random) -> list[Stamp]:
    bar = Image.new("L", (rng.randint(1, 5), 2 * CAPITAL_HEIGHT), 255)
    middles = ((a.x + b.x) / 2 for a, b in itertools.pairwise(stamps))
    return [Stamp(bar, x, -CAPITAL_HEIGHT / 2, *bar.size) for x in middles]


def _rule(view: View, rng: Random) -> Stamp:
    """Returns a solid or dashed line, which is usually under the text and may run through it."""
    left, _, right, _ = view.visible
    period = rng.choice((1, 1, 1, rng.randint(5, 24)))
    dash = bytes([255] * max(round(period * rng.uniform(0.3, 0.8)), 1)).ljust(period, b"\0")
    row = dash * (int((right - left) * rng.choice((1, 1, rng.uniform(0.4, 1)))) // period + 1)
    mask = Image.frombytes("L", (len(row), 1), row).resize((len(row), rng.choice((1, 2, 2, 3))))
    heights = (
        rng.uniform(0, 9),
        -CAPITAL_HEIGHT - rng.uniform(1, 8),
        rng.uniform(-CAPITAL_HEIGHT, 0),
    )
    x = rng.choice((left + mask.width / 2, right - mask.width / 2))
    return Stamp(mask, x, rng.choices(heights, (7, 2, 1))[0], *mask.size)


def _border(edges: Edges, padding: float, rng: Random) -> list[Stamp]:
    """Returns a border around the box. With sides missing, it is an underline or a sign's edge."""
    left, top, right, bottom = edges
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
