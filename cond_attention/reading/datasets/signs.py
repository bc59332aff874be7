"""Synthetic images of scene text: coloured, outlined, unevenly lit, blurred and compressed."""

import io
from random import Random
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from cond_attention.data.records import Record
from cond_attention.reading.datasets.camera import CROP_HEIGHT
from cond_attention.reading.datasets.corpus import Corpus, open_corpus
from cond_attention.reading.datasets.phrases import phrase
from cond_attention.reading.datasets.textures import Colour, colour, texture, with_grain
from cond_attention.reading.datasets.typesetting import TextMasks, set_text

_NO_TEXT_PROBABILITY = 0.03
_BILINEAR = Image.Resampling.BILINEAR


class Sign(NamedTuple):
    """A synthetic image with its label and the box of each character."""

    image: Image.Image
    text: str
    # Centre x, centre y, half width and half height, as fractions of the image's size.
    boxes: Float[np.ndarray, "characters 4"]


def sign(corpus: Corpus, rng: Random) -> Sign:
    """Renders a random phrase in a random typeface, or occasionally an image with no text."""
    if rng.random() < _NO_TEXT_PROBABILITY:
        return Sign(_degrade(_scenery(rng), 100, CROP_HEIGHT, rng), "", np.zeros((0, 4)))
    text = ""
    while not text:
        typeface = corpus.typeface(rng)
        text = typeface.renderable_text(phrase(corpus, rng))
    masks = set_text(text, typeface, corpus, rng)
    contrast = rng.choice((rng.uniform(25, 110), rng.uniform(70, 240)))
    image = _degrade(_paint(masks, contrast, rng), contrast, masks.capital_height, rng)
    return Sign(image, text, masks.boxes)


def sign_record(corpus: str, name: str, rng: np.random.Generator) -> Record:
    """Renders a random sign as a record. `corpus` is the folder of fonts and words."""
    image, text, _ = sign(open_corpus(corpus), Random(rng.bytes(8)))
    return Record(name, (text,), None, image.convert("RGB"))


def _scenery(rng: Random) -> Image.Image:
    """Returns an image with no text: up to two irregular objects on a background."""
    size = rng.randint(40, 200), CROP_HEIGHT
    image = _surface(size, colour(rng.uniform(0, 255), rng), rng.choice((0, 0.3, 1, 1, 1, 1)), rng)
    for _ in range(rng.randint(0, 2)):
        silhouette = texture(size, rng).convert("L").point([0] * 128 + [255] * 128)
        foreground = _surface(size, colour(rng.uniform(0, 255), rng), rng.random(), rng)
        image.paste(foreground, mask=silhouette)
    return image


def _surface(size: tuple[int, int], base: Colour, roughness: float, rng: Random) -> Image.Image:
    """Returns a flat colour blended with a random texture, whose weight is `roughness`."""
    flat = Image.new("RGB", size, base)
    return Image.blend(flat, texture(size, rng), min(roughness, 1)) if roughness else flat


def _paint(masks: TextMasks, contrast: float, rng: Random) -> Image.Image:
    """Paints the text on a background, with random effects such as outlines and shadows.

    `contrast` is the difference in grey level between the text and the background.
    """
    mask = masks.text
    size = mask.size
    dark_level = rng.uniform(0, 255 - contrast)
    wall_level, text_level = rng.sample((dark_level, dark_level + contrast), 2)
    roughness = (
        contrast / 255 * rng.choices((0, 0.25, 0.6, 1.0), (3, 3, 2.5, 1.5))[0] * rng.uniform(0.5, 1)
    )
    image = _surface(size, colour(wall_level, rng), roughness, rng)
    text_colour = colour(text_level, rng)
    if contrast < 70 and rng.random() < 0.4:  # The text stands out by hue, as red does on brick.
        text_colour = colour(text_level, rng, saturation=130)
    scale = masks.capital_height / 28
    if masks.decorations:
        decoration_colour = rng.choice((text_colour, colour(rng.uniform(0, 255), rng)))
        image.paste(decoration_colour, mask=masks.decorations)
    if rng.random() < 0.15:  # Make the type bolder.
        mask = _dilate(mask, scale * rng.uniform(0.3, 0.8))

    opposite_level = 255 if text_level < 128 else 0
    edge_colour = colour(rng.choice((0, opposite_level, opposite_level, rng.uniform(0, 255))), rng)
    # An outline that is about as bright as the text would only fill in the letters.
    if abs(sum(edge_colour) - sum(text_colour)) < 120:
        edge_colour = colour((wall_level + (255 if text_level < wall_level else 0)) / 2, rng)
    outline_mask = _dilate(mask, scale * rng.uniform(0.5, 2)) if rng.random() < 0.16 else mask
    if rng.random() < 0.27:  # Add a shadow, or the sides of raised letters.
        dx = rng.gauss(0, 2 * scale)
        dy = rng.gauss(scale, 1.5 * scale)
        shadow = outline_mask.filter(ImageFilter.BoxBlur(rng.choice((0, 0, 1, 2))))
        darker_wall = colour(wall_level * rng.uniform(0.2, 0.7), rng)
        mid_tone = colour((wall_level + text_level) / 2, rng)
        shadow_colour = rng.choice((edge_colour, darker_wall, mid_tone))
        for fraction in (0.33, 0.67, 1):
            image.paste(shadow_colour, (round(fraction * dx), round(fraction * dy)), shadow)
    elif rng.random() < 0.04:  # Add a glow.
        glow = mask.filter(ImageFilter.GaussianBlur(scale * rng.uniform(2, 4)))
        image.paste(text_colour, mask=glow)
    if outline_mask is not mask:
        hollow = rng.random() < 0.25
        image.paste(text_colour if hollow else edge_colour, mask=outline_mask)
        text_colour = colour(wall_level, rng) if hollow else text_colour

    wear = rng.uniform(0.3, 1) * contrast / 255 if rng.random() < 0.25 else 0
    letters = _surface(size, text_colour, wear, rng)
    if rng.random() < 0.04:  # Give the right-hand part of the text a second colour.
        extreme_level = 255 if text_level > wall_level else 0
        second_level = rng.choice((text_level, extreme_level, (text_level + wall_level) / 2))
        second_colour = colour(second_level, rng)
        letters.paste(second_colour, (rng.randrange(size[0]), 0, *size))
    image.paste(letters, mask=mask)
    if rng.random() < 0.08:  # Add lines that stand for wires, twigs and scratches.
        for _ in range(rng.randint(1, 3)):
            ends = [(rng.uniform(0, size[0]), rng.uniform(-10, size[1] + 10)) for _ in range(2)]
            line_colour = colour(rng.choice((wall_level, 40, 200)), rng)
            ImageDraw.Draw(image).line(ends, line_colour, rng.randint(1, 2))
    return image


def _dilate(mask: Image.Image, radius: float) -> Image.Image:
    """Thickens the strokes of a mask, by blurring it and multiplying its values by four."""
    blurred = mask.filter(ImageFilter.BoxBlur(radius))
    for _ in range(2):
        blurred = ImageChops.add(blurred, blurred)
    return blurred


def _degrade(
    image: Image.Image, contrast: float, capital_height: float, rng: Random
) -> Image.Image:
    """Applies a camera's faults: uneven light, blur, low resolution, noise and JPEG artefacts.

    Small or crowded letters get less blur and downscaling, so that they stay legible.
    """
    if rng.random() < 0.3:  # Light the image unevenly.
        levels = bytes(rng.randint(110, 255) for _ in range(6))
        light = Image.frombytes("L", (3, 2), levels).resize(image.size, _BILINEAR)
        image = ImageChops.multiply(image, light.convert("RGB"))
    if rng.random() < 0.5:
        blur = capital_height / 28 * rng.uniform(0.3, rng.choice((1, 1.3, 1.9)))
        radii = rng.choice(((blur, blur), (blur, blur), (1.2 * blur, 0.3), (0.3, 1.2 * blur)))
        image = image.filter(ImageFilter.GaussianBlur(radii))
    elif rng.random() < 0.15:
        image = image.filter(ImageFilter.UnsharpMask(1.5, 120, 0))
    scale = rng.uniform(8, 42) / max(capital_height, 1)
    if scale < 1:
        size = max(round(image.width * scale), 4), round(CROP_HEIGHT * scale)
        image = image.resize(size, _BILINEAR)
    deviation = int(contrast * rng.choice((0, 0, 0.015, 0.03, 0.06)) * rng.uniform(0.5, 1.3))
    if deviation:
        image = with_grain(image, deviation, rng)
    if rng.random() < 0.75:
        file = io.BytesIO()
        image.save(file, "JPEG", quality=rng.randint(30 if scale > 0.6 else 60, 95))
        return Image.open(file, formats=["JPEG"])
    return image
