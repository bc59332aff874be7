"""The faults of printers, scanners and cameras."""

import functools
import io
import math
from random import Random

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageChops, ImageFilter

from cond_attention.reading.synthetic.camera import MAX_CROP_WIDTH
from cond_attention.reading.synthetic.typefaces import CAPITAL_HEIGHT

_BILINEAR = Image.Resampling.BILINEAR
_NOISE_SHAPE = 520, MAX_CROP_WIDTH + 36  # This is larger than any crop or page.


def with_printing_faults(mask: Image.Image, capital_height: float, rng: Random) -> Image.Image:
    """Makes a mask of ink spread, break up and fade, as printing and copying do."""
    if rng.random() < 0.6:
        radius = max(capital_height / CAPITAL_HEIGHT * rng.uniform(0.4, 1.2), 0.35)
        ink = np.asarray(mask.filter(ImageFilter.GaussianBlur(radius)), np.float32)
        threshold = ink.max() * rng.uniform(0.2, 0.55)
        ink *= 1 + rng.uniform(0, 0.6) ** 2 * _window(_smooth_noise(), mask.size, rng)
        ink = (ink - threshold) * rng.uniform(2.5, 9) + min(2 * threshold, 128)
        mask = Image.fromarray(ink.clip(0, 255).astype(np.uint8))
    if rng.random() < 0.25:  # The ink is uneven.
        cell = capital_height * rng.uniform(0.4, 4)
        cells = math.ceil(mask.width / cell) + 1, math.ceil(mask.height / cell) + 1
        mask = ImageChops.multiply(
            mask, _random_levels(cells, rng.uniform(50, 190), 1, mask.size, rng)
        )
    if rng.random() < 0.16:  # Some of the printer's pins or heating elements are weak.
        pitch = max(capital_height / rng.uniform(10, 24), 1)
        across, down = (math.ceil(side / pitch) for side in mask.size)
        cells = (across, 1) if rng.random() < 0.7 else (1, down)
        mask = ImageChops.multiply(
            mask, _random_levels(cells, 20, rng.uniform(1.5, 6), mask.size, rng)
        )
    if rng.random() < 0.15:  # The page has specks, or is shaded with dots.
        specks = _window(_smooth_noise(), mask.size, rng) - rng.uniform(1.9, 3.6)
        mask = ImageChops.lighter(
            mask, Image.fromarray((400 * specks).clip(0, 255).astype(np.uint8))
        )
    return mask


def photographed(image: Image.Image, capital_height: float, rng: Random) -> Image.Image:
    """Applies a camera's uneven light and blur. Small letters get less, to stay legible."""
    if rng.random() < 0.3:
        light = _random_levels((3, 2), 110, 1, image.size, rng)
        image = ImageChops.multiply(image, light.convert("RGB"))
    if rng.random() < 0.5:
        blur = capital_height / CAPITAL_HEIGHT * rng.uniform(0.3, rng.choice((1, 1.4, 2.1)))
        radii = rng.choice(((blur, blur), (blur, blur), (1.2 * blur, 0.3), (0.3, 1.2 * blur)))
        return image.filter(ImageFilter.GaussianBlur(radii))
    return image.filter(ImageFilter.UnsharpMask(1.5, 120, 0)) if rng.random() < 0.15 else image


def reduced(image: Image.Image, scale: float, rng: Random) -> Image.Image:
    """Lowers the resolution, if `scale` is below 1."""
    if scale >= 1:
        return image
    size = max(round(image.width * scale), 4), max(round(image.height * scale), 4)
    return image.resize(
        size, rng.choice((_BILINEAR, Image.Resampling.BOX, Image.Resampling.HAMMING))
    )


def grainy(image: Image.Image, deviation: float, rng: Random) -> Image.Image:
    """Adds Gaussian noise, which stands for a sensor's noise or the grain of paper."""
    if deviation < 1:
        return image
    left = rng.randrange(_NOISE_SHAPE[1] - image.width)
    top = rng.randrange(_NOISE_SHAPE[0] - image.height)
    grain = _grain(int(deviation)).crop((left, top, left + image.width, top + image.height))
    return ImageChops.add(image, grain, offset=-128)


def saved(image: Image.Image, contrast: float, capital_height: float, rng: Random) -> Image.Image:
    """Adds a sensor's noise and JPEG's artefacts."""
    noise = rng.choice((0, 0, 0.015, 0.03, 0.06)) * rng.uniform(0.5, 1.3)
    image = grainy(image, contrast * noise, rng)
    if rng.random() < 0.3:
        return image
    file = io.BytesIO()
    image.save(file, "JPEG", quality=rng.randint(30 if capital_height > 15 else 55, 95))
    return Image.open(file, formats=["JPEG"])


def _random_levels(
    cells: tuple[int, int], lowest: float, power: float, size: tuple[int, int], rng: Random
) -> Image.Image:
    """Interpolates a grid of random grey levels. A higher `power` makes the dark ones rarer."""
    darkness = np.frombuffer(rng.randbytes(cells[0] * cells[1]), np.uint8) / 255
    levels = (255 - (255 - lowest) * darkness**power).astype(np.uint8)
    return Image.frombytes("L", cells, levels.tobytes()).resize(size, _BILINEAR)


def _window(noise: np.ndarray, size: tuple[int, int], rng: Random) -> Float[np.ndarray, "h w"]:
    top, left = rng.randrange(len(noise) - size[1]), rng.randrange(noise.shape[1] - size[0])
    return noise[top : top + size[1], left : left + size[0]]


@functools.cache
def _smooth_noise() -> Float[np.ndarray, "height width"]:
    """Returns Gaussian noise with a deviation of 1, whose grains are about two pixels wide."""
    height, width = _NOISE_SHAPE
    coarse = np.random.default_rng(0).standard_normal((height * 5 // 9, width * 5 // 9), np.float32)
    noise = np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))
    return noise / noise.std()


@functools.cache
def _grain(deviation: int) -> Image.Image:
    """Returns an image of Gaussian noise whose mean is 128."""
    noise = np.random.default_rng(deviation).standard_normal((*_NOISE_SHAPE, 4), np.float32)
    noise = 0.9 * noise[..., 3:] + 0.4 * noise[..., :3]
    return Image.fromarray((128 + deviation * noise).clip(0, 255).astype(np.uint8))
