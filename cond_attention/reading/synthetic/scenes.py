"""Synthetic photos: signs, plates and displays, seen at an angle among other things."""

import math
from random import Random

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageStat

from cond_attention.data.pixels.crops import Size
from cond_attention.reading.synthetic import faults, phrases
from cond_attention.reading.synthetic.camera import project_points, warped
from cond_attention.reading.synthetic.corpus import Corpus
from cond_attention.reading.synthetic.pages import Page, line_mask, log_uniform, rectangle
from cond_attention.reading.synthetic.painting import painted, sign_contrast
from cond_attention.reading.synthetic.scenery import scenery
from cond_attention.reading.synthetic.sentences import sentence
from cond_attention.reading.synthetic.stamps import bent, random_style, set_line, stacked
from cond_attention.reading.synthetic.textures import colour


def scene(corpus: Corpus, rng: Random, size: Size) -> Page:
    """Renders scenery with up to 20 signs on it, or with none."""
    image = scenery(size, corpus, rng).filter(ImageFilter.SMOOTH)
    taken = Image.new("1", size)
    regions = []
    largest = rng.choices((25, 50, 130), (4, 4, 1.5))[0]
    heights = sorted(log_uniform(7, largest, rng) for _ in range(rng.choice((0, 3, 6, 12, 20, 20))))
    for height in reversed(heights):
        mask, lines = _lettering(height, size[0], corpus, rng)
        angle = rng.gauss(0, rng.choice((0.01, 0.05, 0.15, 0.5)))
        cos, sin = math.cos(angle), math.sin(angle)
        tilt = np.clip(
            [rng.gauss(0, 0.15) / mask.width, rng.gauss(0, 0.05) / mask.height], -0.004, 0.004
        )
        view = np.array([[cos, rng.gauss(0, 0.1) - sin, 0], [sin, cos, 0], [*tilt, 1]])
        if rng.random() < 0.3:  # The sign is on a receding wall, so its letters stay upright.
            narrowing = rng.uniform(0.55, 1)
            view[:2, :2] = [[narrowing, 0], [narrowing * rng.gauss(0, 0.25), 1]]
        view[:, 2] -= view[:, :2] @ mask.size / 2
        outline = project_points(view, rectangle(0, 0, *mask.size))
        view = [[1, 0, -outline[:, 0].min()], [0, 1, -outline[:, 1].min()], [0, 0, 1]] @ view
        width, tallness = np.ceil(np.ptp(outline, axis=0)).astype(int).tolist()
        if place := _free_place((width, tallness), taken, rng):
            _paste_sign(image, mask, height, view, place, rng)
            regions += [project_points(view, line) + place[:2] for line in lines]
    smallest = heights[0] if heights else 20
    image = faults.photographed(image, min(2.2 * smallest, 40), rng)
    return Page(faults.saved(image, 120, smallest, rng), regions)


def _lettering(
    height: float, room: int, corpus: Corpus, rng: Random
) -> tuple[Image.Image, list[np.ndarray]]:
    """Returns the mask of a sign with one or more lines, and the region of each line."""
    medium = "segments" if rng.random() < 0.07 else "sign"
    masks = []
    style = None
    for index in range(rng.choice((1, 1, 1, 2, 2, 3, 5)) if height < 45 else rng.choice((1, 1, 2))):
        own_height = (
            height if not index or rng.random() < 0.5 else max(height * rng.uniform(0.3, 1), 6.5)
        )
        length = max(int(1.2 * room / own_height), 3)
        if medium == "segments":
            text = phrases.display_value(rng)
        elif rng.random() < 0.65:
            text = phrases.phrase(corpus, rng)
        else:
            text = sentence(corpus, rng, rng.randint(8, 28))
        text = text[:length].strip()
        if not style or rng.random() < 0.4:
            style = random_style(text, medium, corpus, rng)
        text = style.renderable_text(text) or style.typeface.listed[0]
        stamps = set_line(text, style, rng)
        if not index and 1 < len(text) < 10 and medium == "sign" and rng.random() < 0.05:
            column, _ = line_mask(stacked(stamps, rng), own_height, 1)
            return _on_board([column], height, rng, is_column=True)
        if len(text) > 3 and medium == "sign" and rng.random() < 0.05:
            stamps = bent(stamps, rng)
        masks.append(line_mask(stamps, own_height, math.exp(rng.gauss(-0.1, 0.2)))[0])
    return _on_board(masks, height, rng)


def _on_board(
    masks: list[Image.Image], height: float, rng: Random, is_column: bool = False
) -> tuple[Image.Image, list[np.ndarray]]:
    """Puts lines under each other, with margins. A column is turned back to stand upright."""
    margin_x, margin_y = (int(height * rng.uniform(0.12, 0.9)) + 1 for _ in range(2))
    gap = int(height * rng.uniform(0.1, 0.7)) + 1
    width = max(mask.width for mask in masks)
    size = width + 2 * margin_x, sum(mask.height + gap for mask in masks) - gap + 2 * margin_y
    board = Image.new("L", size)
    align = rng.choice((0, 0.5, 0.5))
    regions = []
    y = margin_y
    for mask in masks:
        x = margin_x + int(align * (width - mask.width))
        board.paste(mask, (x, y))
        regions.append(rectangle(x, y, *mask.size))
        y += mask.height + gap
    if is_column:
        turned = [np.column_stack([size[1] - region[:, 1], region[:, 0]]) for region in regions]
        return board.transpose(Image.Transpose.ROTATE_270), turned
    return board, regions


def _free_place(size: Size, taken: Image.Image, rng: Random) -> tuple[int, int, int, int] | None:
    """Finds a box that no other sign has taken, and marks it. It may reach over an edge."""
    if max(size) > 1.6 * max(taken.size):
        return None
    for _ in range(5):
        left, top = (
            round(rng.uniform(-0.05, 1.05) * (side - own))
            for own, side in zip(size, taken.size, strict=True)
        )
        box = left, top, left + size[0], top + size[1]
        if not taken.crop(box).getbbox():
            taken.paste(1, box)
            return box
    return None


def _paste_sign(
    image: Image.Image,
    mask: Image.Image,
    height: float,
    view: np.ndarray,
    box: tuple[int, int, int, int],
    rng: Random,
) -> None:
    """Adds the lettering to the scene, either on a board of its own or directly on the scenery."""
    size = box[2] - box[0], box[3] - box[1]
    if rng.random() < 0.7:
        board = painted(mask, None, height, sign_contrast(rng), rng)
        image.paste(
            warped(board, view, size), box, warped(Image.new("L", mask.size, 255), view, size)
        )
        return
    # The scenery behind the letters is softened, so that they stay legible.
    behind = image.crop(box)
    mean = tuple(map(round, ImageStat.Stat(behind).mean))
    letters = warped(mask, view, size)
    halo = letters.filter(ImageFilter.BoxBlur(height / 2))
    image.paste(mean, box, ImageChops.add(halo, halo, rng.uniform(0.6, 2)))
    level = rng.uniform(190, 255) if np.mean(mean) < rng.gauss(128, 15) else rng.uniform(0, 60)
    image.paste(colour(level, rng), box, letters)
