"""What a reader sees in training."""

import jax
import numpy as np
import pytest
from helpers import noise
from ml_collections import ConfigDict

from cond_attention.reading.preprocessing import evaluation_inputs
from cond_attention.reading.training.augment import augmented_input


def views(pixels, trim, count=200, **settings):
    plain = {"zoom": 0.0, "rotate": 0.0, "shear": 0.0, "keep_whole": False, "colours": False}
    settings = ConfigDict(plain | {"wear": 0.0} | settings)
    view = jax.vmap(lambda key: augmented_input(pixels, key, trim, settings))
    return np.asarray(jax.jit(view)(jax.random.split(jax.random.key(0), count)))


def test_the_paper_s_augmentation_is_every_plain_crop():
    pixels = noise(12, 12)
    crops = np.stack([pixels[y : y + 10, x : x + 10] for y in range(3) for x in range(3)])
    crops = (crops - crops.mean((1, 2, 3), keepdims=True)) / crops.std((1, 2, 3), keepdims=True)
    distances = np.abs(views(pixels, 1)[:, None] - crops).max((2, 3, 4))
    assert distances.min(1).max() < 1e-4
    assert set(distances.argmin(1)) == set(range(9))
    np.testing.assert_allclose(evaluation_inputs(pixels[None], 1)[0], crops[4], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("keep_whole", [True, False])
@pytest.mark.parametrize("corner", [(2, 2), (2, -5), (-5, 2), (-5, -5)])
def test_keep_whole_never_loses_a_corner(corner, keep_whole):
    pixels = np.zeros((40, 160, 3), np.uint8)
    pixels[corner[0] : corner[0] + 3, corner[1] : corner[1] + 3] = 255
    seen = views(pixels, 0, zoom=0.2, rotate=8.0, shear=0.3, keep_whole=keep_whole)
    assert (seen.max((1, 2, 3)) > 5).all() == keep_whole


@pytest.mark.slow
def test_wear_changes_a_view_by_degrees_and_leaves_its_pattern():
    pixels = np.kron(noise(4, 12), np.ones((10, 10, 1), np.uint8))
    clean = np.asarray(evaluation_inputs(pixels[None], 0)[0])
    worn = [views(pixels, 0, wear=wear) for wear in (1e-4, 0.3, 1.0)]
    np.testing.assert_allclose(np.std(worn, axis=(2, 3, 4)), 1, atol=1e-3)
    none, some, full = (worn * clean).mean(axis=(2, 3, 4))  # Correlations.
    assert none.min() > 0.999
    assert 0.99 > some.mean() > full.mean() + 0.1
    assert full.min() > 0.4
