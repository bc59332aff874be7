from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageFont, features

from cond_attention.data.fonts import font_file
from cond_attention.data.pixels.crops import Box
from cond_attention.views import lettering
from cond_attention.views.pictures import Backdrop, overlay


def test_a_map_is_drawn_over_the_part_that_the_model_saw():
    weights = np.zeros((5, 5))
    weights[1, 3] = 1
    drawn = overlay(Backdrop(Image.new("RGB", (200, 100)), (20, 10), Box(5, 0, 10, 10)), weights)
    y, x = np.unravel_index(np.asarray(drawn).sum(-1).argmax(), (100, 200))
    assert (x, y) == pytest.approx((50 + 70, 30), abs=1)


@pytest.fixture
def fonts(monkeypatch):
    """Stands for the installed fonts."""
    monkeypatch.setattr(lettering, "_font_files", lambda: files)
    return (files := [])


def drawn(*parts):
    return lettering.lettering(*parts).tobytes()


def test_a_character_is_drawn_in_a_font_that_has_it_or_as_its_code_point(fonts, tmp_path):
    assert drawn("京83") == drawn("[U+4EAC]83") != drawn("沪83")
    assert drawn("\u2a0f\u23b0") == drawn("\u2a0f[U+23B0]")
    (tmp_path / "broken.ttf").write_text("No font")
    fonts += [str(tmp_path / "broken.ttf"), str(font_file("STIXGeneral"))]
    assert lettering._drawable("\u2a24", 15, False)[1].path == fonts[1]
    assert lettering.lettering("\u2a24").width < lettering.lettering("京").width / 2


@pytest.mark.parametrize("raqm", {False, features.check("raqm")})
def test_hebrew_is_drawn_from_the_right(raqm, monkeypatch):
    layout = ImageFont.Layout.RAQM if raqm else ImageFont.Layout.BASIC
    monkeypatch.setattr(features, "check", lambda _: raqm)
    monkeypatch.setattr(lettering, "_font", partial(ImageFont.truetype, layout_engine=layout))
    ink = np.asarray(lettering.lettering("לממ")) < 128
    tallest = ink[ink.any(axis=1).argmax()].argmax()  # The first letter's.
    assert tallest > np.flatnonzero(ink.any(axis=0)).mean()
