"""Synthetic scenes of two coloured shapes with their captions, for the demo."""

import numpy as np
from PIL import Image, ImageDraw

from cond_attention.data.records import Record

_SIZE = 128
_COLOURS = {
    "red": (215, 40, 40),
    "green": (40, 160, 60),
    "blue": (45, 80, 220),
    "yellow": (235, 200, 30),
    "purple": (150, 50, 180),
}
_SHAPES = {"circle": 60, "square": 4, "triangle": 3}  # The number of corners of each polygon.


def scene(name: str, rng: np.random.Generator) -> Record:
    """Renders one shape left of or above another, with two captions that give their relation."""
    image = Image.new("RGB", (_SIZE, _SIZE), tuple(rng.integers(215, 250, 3).tolist()))
    stacked = rng.random() < 0.5
    # `along` is a shape's position on the axis that separates the two, and `across` on the other.
    across = rng.uniform(0.25, 0.75)
    descriptions = []
    for along in (rng.uniform(0.17, 0.3), rng.uniform(0.7, 0.83)):
        colour = rng.choice(list(_COLOURS))
        shape = rng.choice(list(_SHAPES))
        centre = np.array([along, across + rng.uniform(-0.06, 0.06)])
        if stacked:
            centre = centre[::-1]
        circle = (*(centre * _SIZE).tolist(), rng.uniform(16, 22))
        shade = tuple((_COLOURS[colour] + rng.integers(-20, 20, 3)).tolist())
        ImageDraw.Draw(image).regular_polygon(circle, _SHAPES[shape], rng.uniform(-10, 10), shade)
        descriptions.append(f"a {colour} {shape}")
    first, second = descriptions
    forward, backward = ("above", "below") if stacked else ("left of", "right of")
    captions = (f"{first} {forward} {second}", f"{second} {backward} {first}")
    return Record(name, captions, None, image, name)
