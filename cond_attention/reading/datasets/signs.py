"""Pictures of text as it is met in the world: coloured, outlined, lit, blurred and compressed."""

import io
from random import Random
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from cond_attention.data.records import Record
from cond_attention.reading.datasets.camera import HEIGHT
from cond_attention.reading.datasets.corpus import Corpus, open_corpus
from cond_attention.reading.datasets.phrases import phrase
from cond_attention.reading.datasets.textures import Colour, colour, texture, with_grain
from cond_attention.reading.datasets.typesetting import Ink, set_text

_NO_TEXT = 0.03
_BILINEAR = Image.Resampling.BILINEAR


class Sign(NamedTuple):
    image: Image.Image
    text: str
    boxes: Float[np.ndarray, "characters 4"]  # Middle x, y and half width, height, in shares.


def sign(corpus: Corpus, rng: Random) -> Sign:
    if rng.random() < _NO_TEXT:
        return Sign(_photographed(_scenery(rng), 100, HEIGHT, rng), "", np.zeros((0, 4)))
    text = ""
    while not text:
        face = corpus.typeface(rng)
        text = face.spelt(phrase(corpus, rng))
    ink = set_text(text, face, corpus, rng)
    contrast = rng.choice((rng.uniform(25, 110), rng.uniform(70, 240)))
    image = _photographed(_painted(ink, contrast, rng), contrast, ink.capital, rng)
    return Sign(image, text, ink.boxes)


def sign_record(corpus: str, name: str, rng: np.random.Generator) -> Record:
    image, text, _ = sign(open_corpus(corpus), Random(rng.bytes(8)))
    return Record(name, (text,), None, image.convert("RGB"))


def _scenery(rng: Random) -> Image.Image:
    size = rng.randint(40, 200), HEIGHT
    image = _surface(size, colour(rng.uniform(0, 255), rng), rng.choice((0, 0.3, 1, 1, 1, 1)), rng)
    for _ in range(rng.randint(0, 2)):  # Things in front of it.
        outline = texture(size, rng).convert("L").point([0] * 128 + [255] * 128)
        image.paste(
            _surface(size, colour(rng.uniform(0, 255), rng), rng.random(), rng), mask=outline
        )
    return image


def _surface(size: tuple[int, int], base: Colour, rough: float, rng: Random) -> Image.Image:
    flat = Image.new("RGB", size, base)
    return Image.blend(flat, texture(size, rng), min(rough, 1)) if rough else flat


def _painted(ink: Ink, contrast: float, rng: Random) -> Image.Image:
    dark, mask, size = rng.uniform(0, 255 - contrast), ink.text, ink.text.size
    wall, paint = rng.sample((dark, dark + contrast), 2)
    rough = (
        contrast / 255 * rng.choices((0, 0.25, 0.6, 1.0), (3, 3, 2.5, 1.5))[0] * rng.uniform(0.5, 1)
    )
    image, face = _surface(size, colour(wall, rng), rough, rng), colour(paint, rng)
    if contrast < 70 and rng.random() < 0.4:  # As red on brick: its hue tells it apart.
        face = colour(paint, rng, vivid=130)
    unit = ink.capital / 28
    if ink.others:
        image.paste(rng.choice((face, colour(rng.uniform(0, 255), rng))), mask=ink.others)
    if rng.random() < 0.15:  # Heavier type.
        mask = _grown(mask, unit * rng.uniform(0.3, 0.8))
    edge = colour(
        rng.choice((0, 255 * (paint < 128), 255 * (paint < 128), rng.uniform(0, 255))), rng
    )
    if abs(sum(edge) - sum(face)) < 120:  # It would only clot the letters.
        edge = colour((wall + 255 * (paint < wall)) / 2, rng)
    outer = _grown(mask, unit * rng.uniform(0.5, 2)) if rng.random() < 0.16 else mask
    if rng.random() < 0.27:  # A shadow, or the sides of raised letters.
        x, y = rng.gauss(0, 2 * unit), rng.gauss(unit, 1.5 * unit)
        shadow = outer.filter(ImageFilter.BoxBlur(rng.choice((0, 0, 1, 2))))
        shade = rng.choice(
            (edge, colour(wall * rng.uniform(0.2, 0.7), rng), colour((wall + paint) / 2, rng))
        )
        for share in (0.33, 0.67, 1):
            image.paste(shade, (round(share * x), round(share * y)), shadow)
    elif rng.random() < 0.04:  # A glow.
        image.paste(face, mask=mask.filter(ImageFilter.GaussianBlur(unit * rng.uniform(2, 4))))
    if outer is not mask:
        hollow = rng.random() < 0.25
        image.paste(face if hollow else edge, mask=outer)
        face = colour(wall, rng) if hollow else face
    worn = rng.uniform(0.3, 1) * contrast / 255 if rng.random() < 0.25 else 0
    letters = _surface(size, face, worn, rng)
    if rng.random() < 0.04:  # In two colours.
        other = colour(rng.choice((paint, 255 * (paint > wall), (paint + wall) / 2)), rng)
        letters.paste(other, (rng.randrange(size[0]), 0, *size))
    image.paste(letters, mask=mask)
    for _ in range(rng.randint(1, 3) if rng.random() < 0.08 else 0):  # Wires, twigs and scratches.
        ends = [(rng.uniform(0, size[0]), rng.uniform(-10, size[1] + 10)) for _ in range(2)]
        ImageDraw.Draw(image).line(
            ends, colour(rng.choice((wall, 40, 200)), rng), rng.randint(1, 2)
        )
    return image


def _grown(mask: Image.Image, radius: float) -> Image.Image:
    blurred = mask.filter(ImageFilter.BoxBlur(radius))
    for _ in range(2):
        blurred = ImageChops.add(blurred, blurred)
    return blurred


def _photographed(image: Image.Image, contrast: float, capital: float, rng: Random) -> Image.Image:
    """Small or crowded letters are spared the worst, which would leave nothing to read."""
    if rng.random() < 0.3:  # Uneven light.
        lamps = bytes(rng.randint(110, 255) for _ in range(6))
        light = Image.frombytes("L", (3, 2), lamps).resize(image.size, _BILINEAR)
        image = ImageChops.multiply(image, light.convert("RGB"))
    if rng.random() < 0.5:
        blur = capital / 28 * rng.uniform(0.3, rng.choice((1, 1.3, 1.9)))
        radii = rng.choice(((blur, blur), (blur, blur), (1.2 * blur, 0.3), (0.3, 1.2 * blur)))
        image = image.filter(ImageFilter.GaussianBlur(radii))
    elif rng.random() < 0.15:
        image = image.filter(ImageFilter.UnsharpMask(1.5, 120, 0))
    if (scale := rng.uniform(8, 42) / max(capital, 1)) < 1:
        image = image.resize((max(round(image.width * scale), 4), round(HEIGHT * scale)), _BILINEAR)
    if deviation := int(contrast * rng.choice((0, 0, 0.015, 0.03, 0.06)) * rng.uniform(0.5, 1.3)):
        image = with_grain(image, deviation, rng)
    if rng.random() < 0.75:
        image.save(file := io.BytesIO(), "JPEG", quality=rng.randint(30 if scale > 0.6 else 60, 95))
        return Image.open(file, formats=["JPEG"])
    return image
