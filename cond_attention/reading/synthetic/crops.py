"""Synthetic crops of one text, from signs, paper, screens and displays, for training a reader."""

import math
from random import Random
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageChops

from cond_attention.data.records import Record
from cond_attention.reading.alphabet import UNKNOWN, count_asymmetric
from cond_attention.reading.synthetic import faults
from cond_attention.reading.synthetic.camera import CROP_HEIGHT, Framing
from cond_attention.reading.synthetic.corpus import Corpus, open_corpus
from cond_attention.reading.synthetic.documents import document
from cond_attention.reading.synthetic.painting import painted, sign_contrast
from cond_attention.reading.synthetic.phrases import display_value, phrase, weighted
from cond_attention.reading.synthetic.scenery import scenery
from cond_attention.reading.synthetic.sentences import sentence
from cond_attention.reading.synthetic.stamps import Style, random_style
from cond_attention.reading.synthetic.textures import paper_and_ink, surface
from cond_attention.reading.synthetic.typefaces import CAPITAL_HEIGHT
from cond_attention.reading.synthetic.typesetting import TextMasks, random_layout, set_text

_WORD_ASPECT = 4  # A crop of about this shape holds a word, and a wider one holds a line.
_NO_BOXES = np.zeros((0, 4))


class Crop(NamedTuple):
    """A synthetic image with its label and the box of each character."""

    image: Image.Image
    text: str
    # Centre x, centre y, half width and half height, as fractions of the image's size. There are
    # none if the label is empty or says that the whole image is unreadable.
    boxes: Float[np.ndarray, "characters 4"]


def crop(corpus: Corpus, rng: Random, aspect: float = _WORD_ASPECT, max_length: int = 15) -> Crop:
    """Renders a crop that is between half and about all of `aspect` times as wide as it is high.

    A few crops have no text. A few others are upside down, sideways or whole pages. Their label is
    `UNKNOWN`, which lets a pipeline see that it should turn the image or look for regions in it.
    """
    media = {"sign": 70, "paper": 17, "screen": 7, "segments": 2.5, "nothing": 3.6, "page": 0.15}
    if aspect > _WORD_ASPECT:
        signs = 350 / aspect
        media = {"sign": signs, "paper": 40, "screen": 15, "segments": signs / 40, "nothing": 1.5}
    medium = weighted(rng, media)
    if medium == "nothing":
        return Crop(_without_text(corpus, rng, aspect), "", _NO_BOXES)
    if medium == "page":
        page = document(corpus, rng, (rng.randint(130, 300), rng.randint(170, 300)))
        if len(page.regions) > 5:
            return Crop(page.image, UNKNOWN, _NO_BOXES)
        medium = "sign"

    framing = _framing(medium, aspect, rng)
    text, style = _styled_text(medium, framing, aspect, max_length, corpus, rng)
    layout = random_layout(text, medium, rng)
    masks = set_text(text, style, layout, framing, corpus, rng)
    is_sign = medium == "sign" or (medium == "segments" and rng.random() < 0.6)
    image = _as_sign(masks, rng) if is_sign else _as_print(masks, medium == "paper", rng)
    if medium != "segments" and rng.random() < _turned_share(text, layout):
        may_be_sideways = aspect == _WORD_ASPECT and 1 < len(text) < 6 and image.width > CROP_HEIGHT
        angle = rng.choice((90, 180, 180, 270)) if may_be_sideways else 180
        return Crop(image.rotate(angle, expand=True), UNKNOWN, _NO_BOXES)
    return Crop(image, text, masks.boxes)


def crop_record(corpus: str, name: str, rng: np.random.Generator) -> Record:
    """Renders the crop of a word as a record. `corpus` is the folder of fonts and words."""
    image, text, _ = crop(open_corpus(corpus), Random(rng.bytes(8)))
    return Record(name, (text,), None, image.convert("RGB"))


def _turned_share(text: str, layout: str) -> float:
    """Returns how often to turn a text, which is more often if that is hard to notice."""
    clues = count_asymmetric(text)
    if not clues:
        return 0.0
    is_hard = layout == "stack" or (len(text) > 2 and clues == 1 and not text.isalpha())
    return 0.2 if is_hard else 0.022


def _framing(medium: str, aspect: float, rng: Random) -> Framing:
    looseness = rng.choices((0.08, 0.2, 0.38, 0.6, 1.0), (2.5, 4, 3, 0.8, 0.15))[0]
    min_aspect = aspect / 2 if aspect > _WORD_ASPECT else rng.choices((0, 3), (40, 1))[0]
    if medium in ("sign", "segments"):
        distortion = rng.choices((0.1, 0.5, 1.0, 2.5), (4, 3, 2.2, 0.8))[0]
        return Framing(distortion, math.exp(rng.gauss(-0.06, 0.2)), looseness, min_aspect)
    if medium == "screen":
        return Framing(0.0, 1.0, looseness, min_aspect)
    stretch = rng.choices((1, rng.uniform(0.5, 1.2), rng.uniform(1.2, 2)), (5, 4.5, 0.5))[0]
    return Framing(rng.choice((0.05, 0.1, 0.25, 0.6)), stretch, looseness, min_aspect)


def _styled_text(
    medium: str, framing: Framing, aspect: float, max_length: int, corpus: Corpus, rng: Random
) -> tuple[str, Style]:
    """Returns a text of a length that suits the crop's shape, and a style that can render it."""
    while True:
        is_line = aspect > _WORD_ASPECT and rng.random() > 2.5 / aspect and medium != "segments"
        if is_line:
            text = sentence(corpus, rng, max_length)
        elif medium == "segments":
            text = display_value(rng)
        else:  # A wide crop gets the longer of several.
            count = 1 if aspect == _WORD_ASPECT else 4
            text = max((phrase(corpus, rng, medium != "sign") for _ in range(count)), key=len)
        style = random_style(text, medium, corpus, rng)
        text = style.renderable_text(text)
        if is_line:
            width = aspect * rng.uniform(0.6, 1.4) * CAPITAL_HEIGHT * (1.25 + framing.looseness)
            length = int(width / max(framing.stretch * (style.typeface.pitch + style.tracking), 1))
            last_space = text.rfind(" ", 0, length + 1)
            text = text[: last_space if last_space > 0.6 * length else length].strip()
        if 0 < len(text) <= max_length:
            return text, style


def _as_sign(masks: TextMasks, rng: Random) -> Image.Image:
    contrast = sign_contrast(rng)
    image = painted(masks.text, masks.decorations, masks.capital_height, contrast, rng)
    image = faults.photographed(image, masks.capital_height, rng)
    capital_height = rng.uniform(8, 42)
    image = faults.reduced(image, capital_height / max(masks.capital_height, 1), rng)
    return faults.saved(image, contrast, capital_height, rng)


def _as_print(masks: TextMasks, is_paper: bool, rng: Random) -> Image.Image:
    """Shows the text in one colour, with a printer's and a scanner's faults if it is on paper."""
    mask = ImageChops.lighter(masks.text, masks.decorations) if masks.decorations else masks.text
    background, ink, contrast = paper_and_ink(is_paper, rng)
    capital_height = min(math.exp(rng.uniform(math.log(6.5), math.log(45))), masks.capital_height)
    if is_paper:
        if capital_height < 14 and rng.random() < 0.3:  # A fax machine has coarse pixels.
            mask = faults.reduced(mask, rng.uniform(13, 19) / max(masks.capital_height, 1), rng)
        mask = faults.with_printing_faults(
            mask, masks.capital_height * mask.height / CROP_HEIGHT, rng
        )
    is_photo = is_paper and rng.random() < 0.3
    if not is_photo:
        scale = capital_height * CROP_HEIGHT / mask.height / max(masks.capital_height, 1)
        mask = faults.reduced(mask, scale, rng)
    roughness = contrast / 255 * rng.choice((0, 0, 0.1, 0.3)) * is_paper
    image = surface(mask.size, background, roughness, rng)
    image.paste(ink, mask=mask)
    if is_photo:
        image = faults.photographed(
            image, 0.7 * masks.capital_height * mask.height / CROP_HEIGHT, rng
        )
        image = faults.reduced(image, 1.3 * capital_height / max(masks.capital_height, 1), rng)
    if is_paper and capital_height > 16 and rng.random() < 0.3:
        image = faults.grainy(image, contrast * rng.uniform(0.05, 0.14), rng)
    is_lossless = not is_paper and rng.random() < 0.8
    return image if is_lossless else faults.saved(image, contrast, capital_height, rng)


def _without_text(corpus: Corpus, rng: Random, aspect: float) -> Image.Image:
    """Returns a patch of scenery or of blank paper, such as a locator might propose by mistake."""
    width = int(CROP_HEIGHT * aspect * rng.uniform(0.12 if aspect == _WORD_ASPECT else 0.5, 1.1))
    size = width, CROP_HEIGHT
    if rng.random() < 0.12:
        background, ink, contrast = paper_and_ink(True, rng)
        image = surface(size, background, rng.choice((0, 0.03)), rng)
        image.paste(ink, mask=faults.with_printing_faults(Image.new("L", size), 20, rng))
        return faults.saved(image, contrast, 20, rng)
    image = faults.photographed(scenery(size, corpus, rng), CAPITAL_HEIGHT, rng)
    return faults.saved(faults.reduced(image, rng.uniform(0.25, 1.3), rng), 100, 20, rng)
