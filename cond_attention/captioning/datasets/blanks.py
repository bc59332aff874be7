"""Synthetic pictures of nothing, from which a captioner learns to give an empty answer."""

import numpy as np
from PIL import Image

from cond_attention.data.records import Record


def blank(name: str, rng: np.random.Generator) -> Record:
    """Renders a plain colour or a smooth gradient, with no noise, a little or a great deal."""
    height, width = rng.choice([32, 64, 128, 224, 400, 640], 2)
    channels = rng.choice([1, 3])
    # Some channels are clipped, which makes black, white and pure colours common.
    corners = rng.uniform(-100, 355, channels) + rng.choice([0, 0, 20, 120]) * rng.normal(
        size=(*rng.integers(1, 4, 2), channels)
    )
    coarse = Image.fromarray(_to_rgb(corners))
    pixels = np.asarray(coarse.resize((width, height), Image.Resampling.BILINEAR), float)
    noise = rng.normal(size=(height, width, rng.choice([1, 3])))
    pixels += rng.choice([0, 0, 0, 3, 10, 40, 100, 300]) * noise
    if rng.random() < 0.15:  # This is the static of a television.
        pixels = rng.uniform(0, 256, noise.shape)
    return Record(name, (), None, Image.fromarray(_to_rgb(pixels)), name)


def _to_rgb(values: np.ndarray) -> np.ndarray:
    return np.broadcast_to(values.clip(0, 255), (*values.shape[:2], 3)).astype(np.uint8)
