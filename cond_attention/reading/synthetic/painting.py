"""Paints the mask of a text as a sign: coloured, outlined, shaded and worn."""

from random import Random

from PIL import Image, ImageChops, ImageDraw, ImageFilter

from cond_attention.reading.synthetic.textures import colour, surface


def sign_contrast(rng: Random) -> float:
    """Returns a difference in grey level between a sign's text and its background."""
    return rng.choice((rng.uniform(25, 110), rng.uniform(70, 240)))


def painted(
    mask: Image.Image,
    decorations: Image.Image | None,
    capital_height: float,
    contrast: float,
    rng: Random,
) -> Image.Image:
    """Paints the text on a background, with random effects such as outlines and shadows.

    `contrast` is the difference in grey level between the text and the background.
    """
    size = mask.size
    dark_level = rng.uniform(0, 255 - contrast)
    wall_level, text_level = rng.sample((dark_level, dark_level + contrast), 2)
    roughness = (
        contrast / 255 * rng.choices((0, 0.25, 0.6, 1.0), (3, 3, 2.5, 1.5))[0] * rng.uniform(0.5, 1)
    )
    image = surface(size, colour(wall_level, rng), roughness, rng)
    text_colour = colour(text_level, rng)
    if contrast < 70 and rng.random() < 0.4:  # The text stands out by hue, as red does on brick.
        text_colour = colour(text_level, rng, saturation=130)
    scale = capital_height / 28
    if decorations:
        decoration_colour = rng.choice((text_colour, colour(rng.uniform(0, 255), rng)))
        image.paste(decoration_colour, mask=decorations)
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
    letters = surface(size, text_colour, wear, rng)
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
