"""Both sides of the `receipt` case, which finds and reads every text on a scanned receipt."""

from random import Random

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageDraw, ImageFont

from experiments.benchmark.side import Side

Receipt = UInt8[np.ndarray, "height width 3"]
_GOODS = [
    *("bread", "milk", "apples", "rice", "coffee", "butter"),
    *("soap", "paper", "onions", "cheese", "lemons", "tea"),
]


def receipt() -> Receipt:
    """Draws a receipt of 900 by 1,800 pixels with 54 texts, like a typical one in SROIE."""
    rng = Random(0)
    image = Image.new("RGB", (900, 1800), "#f4f2ee")
    draw = ImageDraw.Draw(image)
    draw.font = ImageFont.load_default(32)
    for row in range(14):
        goods = " ".join(rng.sample(_GOODS, rng.randint(2, 4))).upper()
        draw.text((60, 80 + 120 * row), goods, "black")
        if row < 13:
            draw.text((60, 125 + 120 * row), f"{rng.randrange(10**12):012d}", "black")
            draw.text((450, 125 + 120 * row), f"{rng.randint(1, 9)} x {rng.random():.2f}", "black")
        draw.text((840, 125 + 120 * row), f"{rng.uniform(1, 99):.2f}", "black", anchor="ra")
    return np.asarray(image)


def ours() -> Side:
    import cond_attention

    model, image = cond_attention.load("text"), receipt()
    return Side({"ours": lambda: len(model.predict([image]))}, given=image)


def peer(image: Receipt) -> Side:
    from experiments.checks.other_readers import rapid_engine

    engine = rapid_engine()
    return Side({"RapidOCR": lambda: len([engine(image)])})
