"""A caption's calibrated confidence."""

import numpy as np
import pytest
from scipy.special import expit

from cond_attention.captioning.confidence import confidence, fit_calibration, is_confirmed


def test_the_fit_finds_the_curve_that_made_the_data():
    rng = np.random.default_rng(0)
    log_p = rng.uniform(-2, 0, 20_000)
    confirmed = rng.random(len(log_p)) < expit(3 * log_p + 2)
    calibration = fit_calibration(log_p, confirmed)
    assert calibration == pytest.approx((3, 2), abs=0.1)
    assert confidence(np.array([-0.3, -0.2, 0]), calibration) == pytest.approx(0.62, abs=0.02)


@pytest.mark.parametrize("confirmed", [[True, True], [False, False], [True, False]])
def test_a_more_probable_caption_is_always_more_confident(confirmed):
    slope, intercept = fit_calibration([-2, -1], confirmed)
    assert slope > 0 and abs(intercept) < 20


@pytest.mark.parametrize(
    ("caption", "wanted"),
    [("a brown dog runs on the beach", True), ("a white dog on a sofa", False), ("", False)],
)
def test_references_confirm_three_quarters_of_the_content_words(caption, wanted):
    assert is_confirmed(caption, ["Two brown dogs.", "It is a beach"], "words") == wanted
