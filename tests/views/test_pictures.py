import numpy as np
import pytest
from PIL import Image

from cond_attention.data.crops import Box
from cond_attention.views.pictures import Backdrop, overlay


def test_a_map_is_drawn_over_the_part_that_the_model_saw():
    weights = np.zeros((5, 5))
    weights[1, 3] = 1
    drawn = overlay(Backdrop(Image.new("RGB", (200, 100)), (20, 10), Box(5, 0, 10, 10)), weights)
    y, x = np.unravel_index(np.asarray(drawn).sum(-1).argmax(), (100, 200))
    assert (x, y) == pytest.approx((50 + 70, 30), abs=1)
