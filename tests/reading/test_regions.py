"""The geometry of regions: their maps, their crops, their order and their scores."""

import cmath
from random import Random

import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from PIL import Image

from cond_attention.data.records import TextRegion
from cond_attention.reading.metrics.regions import (
    detection_f1,
    outside_unreadable,
    shared_area,
    word_f1,
)
from cond_attention.reading.regions.cutting import cut_rectangle
from cond_attention.reading.regions.maps import STRIDE, Rectangle, found_regions, target_maps
from cond_attention.reading.regions.order import reading_order
from cond_attention.reading.regions.searching import regions_at
from cond_attention.reading.regions.tiles import random_tile


def box(left, top, width, height=10):
    return Rectangle(complex(left + width / 2, top + height / 2), 1 + 0j, width, height)


def random_rectangle(rng):
    centre = complex(rng.uniform(110, 146), rng.uniform(110, 146))
    height = rng.uniform(10, 40)
    return Rectangle(centre, cmath.rect(1, rng.uniform(-3, 3)), height * rng.uniform(1, 4), height)


def inside(rectangle, size=(256, 256)):
    points = np.mgrid[: size[0], : size[1]].T.reshape(-1, 2) + 0.5
    return Polygon(rectangle.corners).contains_points(points).reshape(size[::-1])


@pytest.mark.parametrize("seed", range(20))
def test_a_rectangle_is_restored_from_its_maps(seed):
    true = random_rectangle(Random(seed))
    [(found, probability)] = found_regions(target_maps((256, 256), [true.corners])[..., :4], 0.5)
    a, b = inside(true), inside(found)
    assert (probability, (a & b).sum() / (a | b).sum() > 0.85) == (1, True)


def test_lines_that_touch_stay_apart():
    lines = [box(20, 20 + 12 * row, 200, 12).corners for row in range(5)]
    assert len(found_regions(target_maps((256, 128), lines)[..., :4], 0.5)) == 5


@pytest.mark.parametrize("size", [(1, 1), (70, 900), (1025, 300), (2500, 2001)])
def test_tiles_give_the_regions_that_the_whole_image_would(size):
    """A stand-in network takes dark pixels for a core. Some cross the borders between tiles."""

    def network(tile):
        is_dark = tile[::STRIDE, ::STRIDE, :1] < 128
        return is_dark * np.array([1.0, 0, 1, 0])

    pixels = np.full((*size[::-1], 3), 255, np.uint8)
    for top in range(30, size[1] - 30, 107):
        pixels[top : top + 8, 10:-10] = 0
    found = regions_at(Image.fromarray(pixels), 1, network)
    assert found == found_regions(network(pixels).astype(np.float32), 0.5)
    assert len(found) == len(range(30, size[1] - 30, 107))


@pytest.mark.parametrize("seed", range(10))
def test_a_crop_shows_its_rectangle_upright(seed):
    """The image's red and green channels hold each pixel's own coordinates."""
    y, x = np.mgrid[:256, :256]
    image = Image.fromarray(np.stack([x, y, x], axis=-1).astype(np.uint8))
    rectangle = random_rectangle(Random(seed))
    crop = np.asarray(cut_rectangle(image, rectangle))
    corners = crop[[0, 0, -1, -1], [0, -1, -1, 0], :2]
    np.testing.assert_allclose(corners, rectangle.corners, atol=2.5)


@pytest.mark.parametrize("seed", range(10))
def test_a_training_tile_has_its_cores_on_the_texts(seed):
    text = box(300, 200, 240, 60)
    image = Image.fromarray(~inside(text, (800, 500))).convert("RGB")
    regions = [TextRegion("a", tuple(map(tuple, text.corners)))]
    pixels, maps = random_tile(image, regions, (192, 192), np.random.default_rng(seed))
    is_dark, is_core = pixels[::STRIDE, ::STRIDE, 0] < 128, maps[..., 0] > 0
    assert is_dark[is_core].all()
    assert is_core.any() or is_dark.mean() < 0.05


LAYOUTS = {
    "a receipt, row by row": [
        [box(0, 14 * row, 60 + 9 * row), box(200, 14 * row + 2, 30)] for row in range(5)
    ],
    "a heading and two columns of prose": [
        [box(40, 0, 260, 16)],
        *([box(left, 40 + 13 * row, 150)] for left in (0, 180) for row in range(5)),
    ],
}


@pytest.mark.parametrize("angle", [0, 0.1, np.pi / 2, np.pi])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_regions_come_in_reading_order_however_the_page_is_turned(layout, angle):
    turn = cmath.rect(1, angle)
    lines = [
        [x._replace(centre=x.centre * turn, direction=turn) for x in line]
        for line in LAYOUTS[layout]
    ]
    regions = [region for line in lines for region in line]
    Random(0).shuffle(regions)
    assert [[regions[index] for index in line] for line in reading_order(regions)] == lines


def test_the_shared_area_is_the_number_of_shared_pixels():
    for rng in map(Random, range(20)):
        a, b = random_rectangle(rng), random_rectangle(rng)
        found = shared_area(a.corners.tolist(), b.corners.tolist()[:: rng.choice((1, -1))])
        assert found == pytest.approx((inside(a) & inside(b)).sum(), abs=15)


def test_words_are_matched_within_an_image_ignoring_order_case_and_punctuation():
    assert word_f1(["b, A\na -"], ["a B"]) == 2 * 2 / (3 + 2)
    assert word_f1(["a", "b"], ["b", "a"]) == 0


def test_a_region_is_matched_once_and_unreadable_ones_do_not_count():
    first, second, unreadable = (box(0, top, 50).corners.tolist() for top in (0, 20, 40))
    true = [TextRegion("a", first), TextRegion("b", second), TextRegion("", unreadable)]
    half = box(0, 20, 24).corners.tolist()
    found = outside_unreadable(
        [("", corners) for corners in (first, first, half, unreadable)], true
    )
    assert detection_f1([found], [true]) == 2 * 1 / (3 + 2)
