import jax
import numpy as np
import pytest
from scipy import ndimage

from cond_attention.layers import bilinear


@pytest.mark.parametrize("shape", [(9, 14), (1, 5), (64, 64)], ids=str)
def test_a_tpu_s_matmuls_give_what_the_gathers_and_scipy_give(shape):
    rng = np.random.default_rng(0)
    image = rng.integers(256, size=(*shape, 3)).astype(np.float32)
    # Some points lie outside the image, and those of the first row lie exactly on pixels.
    points = np.stack([rng.uniform(-3, size + 2, (6, 40)) for size in shape]).astype(np.float32)
    points[:, 0] = points[:, 0].round()
    channels = [ndimage.map_coordinates(c, points, order=1, mode="nearest") for c in image.T.mT]
    for sample in (bilinear._by_matmul, bilinear._by_gathers, bilinear.sample_bilinear):
        np.testing.assert_allclose(jax.jit(sample)(image, *points), np.dstack(channels), atol=1e-3)
