"""Synthetic pages and screens: paragraphs, tables, receipts, forms, menus and pictures."""

import itertools
import math
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from cond_attention.data.pixels.crops import Box, Size
from cond_attention.reading.alphabet import UNKNOWN
from cond_attention.reading.synthetic import faults, phrases
from cond_attention.reading.synthetic.camera import project_points, warped
from cond_attention.reading.synthetic.corpus import Corpus
from cond_attention.reading.synthetic.pages import (
    Page,
    Quadrilateral,
    line_mask,
    log_uniform,
    rectangle,
)
from cond_attention.reading.synthetic.scenery import icon_mask, scenery, scribble
from cond_attention.reading.synthetic.sentences import sentence
from cond_attention.reading.synthetic.stamps import Style, random_style, set_line
from cond_attention.reading.synthetic.textures import colour, paper_and_ink, surface
from cond_attention.reading.synthetic.typefaces import CAPITAL_HEIGHT

# Two texts on one line are separate regions if the gap between them is at least this many capital
# heights. A space inside a region is narrower.
_REGION_GAP = 2.0


class _Font(NamedTuple):
    """A style at a size."""

    style: Style
    height: float  # Of a capital, in the page's pixels.
    stretch: float
    leading: float  # The distance between two baselines, in pixels.


class _Sheet:
    """A page that is being filled. Its ink is one mask, which is put on the paper at the end."""

    def __init__(self, size: Size, corpus: Corpus, rng: Random) -> None:
        self.corpus = corpus
        self.rng = rng
        self.is_paper = rng.random() < 0.72
        self.background, self.ink_colour, self.contrast = paper_and_ink(self.is_paper, rng)
        roughness = self.contrast / 255 * rng.choice((0, 0, 0.05, 0.2)) * self.is_paper
        self.paper = surface(size, self.background, roughness, rng)
        self.ink = Image.new("L", size)
        self.draw = ImageDraw.Draw(self.ink)
        self.regions: list[Quadrilateral] = []
        self.text_height = log_uniform(5.5, rng.choice((14, 22, 60)), rng)

    def font(self, scale: float = 1.0) -> _Font:
        rng = self.rng
        style = random_style(
            f"A, {2 * UNKNOWN}", "paper" if self.is_paper else "screen", self.corpus, rng
        )
        height = max(self.text_height * scale * rng.choice((1, 1, rng.uniform(0.8, 1.3))), 5.5)
        stretch = rng.choice((1, 1, rng.uniform(0.6, 1.25))) if self.is_paper else 1
        return _Font(
            style,
            height,
            stretch,
            height * rng.choice((rng.uniform(1.3, 1.8), rng.uniform(1.5, 3))),
        )

    def write(
        self, text: str, font: _Font, left: float, width: float, baseline: float, align: float = 0
    ) -> float:
        """Writes as much of a text as fits in a space, and returns where the text ends."""
        scale = font.height / CAPITAL_HEIGHT * font.stretch
        text = font.style.renderable_text(text)
        widest_gap = max(1.1 * CAPITAL_HEIGHT / font.stretch / font.style.space, 1)
        stamps = set_line(text, font.style, self.rng, self.rng.choice((1, 1, widest_gap)))
        count = sum((stamp.x + stamp.width / 2) * scale <= width for stamp in stamps)
        text = text[:count].rstrip()
        if not any(c.isalnum() or c == UNKNOWN for c in text):
            return left
        mask, rise = line_mask(stamps[: len(text)], font.height, font.stretch)
        x, y = round(left + align * (width - mask.width)), round(baseline - rise)
        self.ink.paste(255, (x, y), mask)
        self.regions.append(rectangle(x, y, *mask.size))
        return x + mask.width

    def line_of_text(self, font: _Font, width: float) -> str:
        pitch = font.style.typeface.pitch * font.stretch * font.height / CAPITAL_HEIGHT
        return sentence(self.corpus, self.rng, max(int(width / max(pitch, 1)), 2))

    def rule(self, left: float, right: float, y: float, font: _Font) -> None:
        """Draws a solid line, or a row of dashes, dots, stars or equals signs."""
        character = self.rng.choice("___--.=*")
        if character == "_" or character not in font.style.typeface.characters:
            self.draw.line((left, y, right, y), 255, self.rng.choice((1, 1, 2)))
            return
        step = self.rng.choice((character, character, character + " "))
        piece, _ = line_mask(set_line(step * 9, font.style, self.rng), font.height, font.stretch)
        period = max(piece.width * 8 // 9, 1) if len(step) == 2 else piece.width + 1
        for x in range(int(left), int(right), period):
            self.ink.paste(
                255,
                (x, round(y - piece.height / 2)),
                piece.crop((0, 0, min(int(right) - x, piece.width), piece.height)),
            )


def document(corpus: Corpus, rng: Random, size: Size) -> Page:
    """Renders part of a page or of a screen. The text may run over its edges."""
    sheet = _Sheet(size, corpus, rng)
    width, height = size
    left, right, top, bottom = (rng.choice((-0.1, 0.02, rng.uniform(0, 0.35))) for _ in range(4))
    area = Box(left * width, top * height, (1 - left - right) * width, (1 - top - bottom) * height)
    fillers: dict[Callable[[_Sheet, Box], None], float] = {
        _paragraph: 3,
        _table: 4,
        _form: 2 if sheet.is_paper else 0.5,
        _heading: 2,
        _controls: 0.3 if sheet.is_paper else 3,
        _picture: 0.4 if sheet.is_paper else 1.2,
        _barcode: 0.5 if sheet.is_paper else 0.1,
        lambda sheet, box: None: 1,
    }
    for box in _blocks(area, sheet.text_height, rng):
        if rng.random() < 0.15:
            _panel(sheet, box)
        phrases.weighted(rng, fillers)(sheet, box)
    return _finished(sheet)


def _blocks(area: Box, text_height: float, rng: Random) -> Iterator[Box]:
    """Divides an area into rows and columns, at random."""
    left, top, width, height = area
    share = rng.uniform(0.25, 0.75)
    if height > 6 * text_height and rng.random() < min(height / text_height / 18, 0.85):
        gap = text_height * rng.uniform(0.3, 1.5)
        parts = (
            Box(left, top, width, share * height - gap),
            Box(left, top + share * height, width, (1 - share) * height),
        )
    elif width > 22 * text_height and rng.random() < 0.3:
        gap = text_height * 1.5 * _REGION_GAP
        parts = (
            Box(left, top, share * width - gap, height),
            Box(left + share * width, top, (1 - share) * width, height),
        )
    else:
        yield area
        return
    for part in parts:
        yield from _blocks(part, text_height, rng)


def _baselines(box: Box, font: _Font) -> list[float]:
    return np.arange(
        box.top + 1.05 * font.height, box.top + box.height - 0.25 * font.height, font.leading
    ).tolist()


def _paragraph(sheet: _Sheet, box: Box) -> None:
    rng, font = sheet.rng, sheet.font()
    align = rng.choice((0, 0, 0, 0.5, 0.5, 1))
    is_ragged, is_ruled = rng.random() < 0.5, rng.random() < 0.12
    for baseline in _baselines(box, font):
        fullness = rng.uniform(0.1, 1.1) if is_ragged or rng.random() < 0.15 else 1.1
        sheet.write(
            sheet.line_of_text(font, box.width * fullness),
            font,
            box.left,
            box.width,
            baseline,
            align,
        )
        if is_ruled:
            y = baseline + font.height * rng.uniform(0, 0.3)
            sheet.draw.line((box.left, y, box.left + box.width, y), 255)


def _heading(sheet: _Sheet, box: Box) -> None:
    rng = sheet.rng
    scale = min(rng.uniform(1, 5), box.height / sheet.text_height / 1.8)
    font = sheet.font(scale)
    if rng.random() < 0.4:
        font = font._replace(style=random_style("HEADING", "sign", sheet.corpus, rng))
    align = rng.choice((0, 0.5, 0.5, rng.random()))
    for baseline in _baselines(box, font)[: rng.choice((1, 1, 2, 3))]:
        text = rng.choice(
            (phrases.phrase(sheet.corpus, rng), sheet.line_of_text(font, box.width * rng.random()))
        )
        sheet.write(text, font, box.left, box.width, baseline, align)


def _table(sheet: _Sheet, box: Box) -> None:
    """Fills the box with columns of names and numbers, as in a table or a receipt."""
    rng, font = sheet.rng, sheet.font()
    count = max(min(rng.randint(2, 6), int(box.width / font.height / 5)), 1)
    shares = [rng.uniform(1, 4)] + [rng.uniform(0.7, 1.5) for _ in range(count - 1)]
    edges = box.left + box.width * np.cumsum([0, *shares]) / sum(shares)
    has_grid = rng.random() < 0.3 and font.leading > 1.6 * font.height
    padding = font.height * _REGION_GAP / (4 if has_grid else 2)
    values: tuple[phrases.Generator, ...] = (
        phrases.amount,
        phrases.amount,
        phrases.number,
        phrases.code,
        phrases.word,
    )
    values += (lambda corpus, rng: phrases.fill(rng.choice(("#", "#", "^", "^^")), corpus, rng),)
    columns = [(rng.choice(values), rng.choice((0, 0.5, 1, 1))) for _ in range(count)]
    has_names, emptiness = rng.random() < 0.75, rng.choice((0, 0.1, 0.4))
    for baseline in _baselines(box, font):
        if has_grid:
            top = baseline - (font.leading + font.height) / 2 + 0.1 * font.height
            for left, right in itertools.pairwise(edges):
                sheet.draw.rectangle((left, top, right, top + font.leading), outline=255)
        elif rng.random() < 0.13:
            sheet.rule(edges[0], edges[-1], baseline - font.height / 2, font)
            continue
        for index, (value, align) in enumerate(columns):
            width = edges[index + 1] - edges[index] - 2 * padding
            is_name = has_names and index == 0
            if rng.random() >= emptiness:
                text = (
                    sheet.line_of_text(font, width * rng.uniform(0.3, 1))
                    if is_name
                    else value(sheet.corpus, rng)
                )
                sheet.write(
                    text, font, edges[index] + padding, width, baseline, 0 if is_name else align
                )


def _form(sheet: _Sheet, box: Box) -> None:
    """Fills the box with labels, each followed by a line or a tick box and perhaps an answer."""
    rng, label_font, answer_font = sheet.rng, sheet.font(), sheet.font()
    height = max(label_font.height, answer_font.height)
    right = box.left + box.width
    for baseline in _baselines(
        box, label_font._replace(height=height, leading=height * rng.uniform(1.7, 3.2))
    ):
        x = box.left
        while x < right - 5 * height:
            label = sheet.line_of_text(label_font, height * rng.uniform(3, 14)) + rng.choice(
                (":", "")
            )
            x = sheet.write(label, label_font, x, right - x, baseline) + 0.6 * height
            if rng.random() < 0.2:
                sheet.draw.rectangle((x, baseline - height, x + height, baseline), outline=255)
                x += height * (1 + _REGION_GAP)
                continue
            end = min(x + height * rng.uniform(6, 35), right)
            sheet.rule(x, end, baseline + 0.2 * height, label_font)
            start = x + height * rng.uniform(_REGION_GAP - 0.6, 4)
            if rng.random() < 0.7:
                answer = sheet.line_of_text(answer_font, (end - start) * rng.random())
                sheet.write(
                    answer,
                    answer_font,
                    start,
                    end - start,
                    baseline - height * rng.uniform(-0.15, 0.3),
                )
            x = end + height * _REGION_GAP


def _controls(sheet: _Sheet, box: Box) -> None:
    """Fills the box with buttons, or with the entries of a menu and their icons."""
    rng, font = sheet.rng, sheet.font()
    height, right = font.height, box.left + box.width
    has_icons, has_frames, is_list = (rng.random() < 0.5 for _ in range(3))
    inner = box._replace(top=box.top + 0.6 * height, height=box.height - height)
    for baseline in _baselines(inner, font._replace(leading=height * rng.uniform(2.6, 4))):
        x = box.left
        while x < right - 4 * height:
            start, x = x, x + height * 0.7
            if has_icons:
                icon = icon_mask(height * rng.uniform(1.2, 1.8), sheet.corpus, rng)
                sheet.ink.paste(255, (round(x), round(baseline - (height + icon.height) / 2)), icon)
                x += icon.width + height * rng.uniform(0.5, 1.2)
            if not has_icons or rng.random() < 0.8:
                x = sheet.write(
                    sheet.line_of_text(font, height * rng.uniform(3, 14)),
                    font,
                    x,
                    right - x,
                    baseline,
                )
            if has_frames:
                frame = start, baseline - 1.6 * height, x + 0.7 * height, baseline + 0.65 * height
                sheet.draw.rounded_rectangle(
                    frame, rng.choice((0, 4, height)), outline=rng.choice((90, 255))
                )
            x = right if is_list else x + height * rng.uniform(_REGION_GAP, 4)


def _picture(sheet: _Sheet, box: Box) -> None:
    left, top, width, height = map(int, box)
    if min(width, height) < 12:
        return
    if sheet.rng.random() < 0.4:
        logo = icon_mask(min(width, height, 120), sheet.corpus, sheet.rng)
        sheet.ink.paste(255, (left + (width - logo.width) // 2, top), logo)
    else:
        sheet.paper.paste(scenery((width, height), sheet.corpus, sheet.rng), (left, top))


def _barcode(sheet: _Sheet, box: Box) -> None:
    """Draws a barcode or a square code, which is not text."""
    rng = sheet.rng
    height = int(min(box.height, sheet.text_height * rng.uniform(2, 10)))
    is_square = rng.random() < 0.35
    width = int(min(box.width, height if is_square else height * rng.uniform(2, 8)))
    if min(width, height) >= 8:
        cells = (
            (rng.randint(17, 33),) * 2 if is_square else (max(int(width / rng.uniform(1, 3)), 1), 1)
        )
        bits = Image.frombytes("L", cells, bytes(rng.choices((0, 255), k=math.prod(cells))))
        place = int(box.left + rng.random() * (box.width - width)), int(box.top)
        sheet.ink.paste(255, place, bits.resize((width, height), Image.Resampling.BOX))


def _panel(sheet: _Sheet, box: Box) -> None:
    """Gives the box a frame, or a background of another shade."""
    left, top, width, height = box
    edges = left - 3, top - 2, left + max(width, 0) + 3, top + max(height, 0) + 2
    if sheet.rng.random() < 0.4:
        sheet.draw.rectangle(edges, outline=255, width=sheet.rng.choice((1, 1, 2, 4)))
        return
    towards_ink = sheet.rng.uniform(0.05, 0.45)
    level = (1 - towards_ink) * np.mean(sheet.background) + towards_ink * np.mean(sheet.ink_colour)
    ImageDraw.Draw(sheet.paper).rectangle(edges, colour(float(level), sheet.rng))


def _finished(sheet: _Sheet) -> Page:
    """Prints the ink. Paper is then marked, turned, and scanned or photographed."""
    rng, ink, image, regions = sheet.rng, sheet.ink, sheet.paper, sheet.regions
    if sheet.is_paper:
        ink = faults.with_printing_faults(ink, sheet.text_height, rng)
    image.paste(sheet.ink_colour, mask=ink)
    if not sheet.is_paper:
        return Page(faults.saved(image, 0, 0, rng) if rng.random() < 0.3 else image, regions)
    for _ in range(rng.choice((0, 0, 0, 1, 3))):
        scribble(ImageDraw.Draw(image), image.size, colour(rng.uniform(0, 150), rng), rng)
    if rng.random() < 0.6:
        angle = rng.gauss(0, rng.choice((0.01, 0.02, 0.08, 0.4)))
        tilt = [rng.gauss(0, min(abs(angle), 0.15)) / image.width for _ in range(2)]
        cos, sin = math.cos(angle), math.sin(angle)
        x, y = image.width / 2, image.height / 2
        view = (
            np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])
            @ [[cos, -sin, 0], [sin, cos, 0], [*tilt, 1]]
            @ [[1, 0, -x], [0, 1, -y], [0, 0, 1]]
        )
        table = rng.choice((sheet.background, colour(rng.uniform(0, 255), rng)))
        inside = [r.clip(0, image.size) for r in regions]  # The rest was cut off before turning.
        image = warped(image, view, image.size, table)
        regions = [
            project_points(view, region) for region in inside if np.ptp(region, axis=0).min() > 2
        ]
    if rng.random() < 0.4:
        image = faults.photographed(image, sheet.text_height, rng)
    return Page(faults.saved(image, sheet.contrast, sheet.text_height, rng), regions)
