"""The bundled reader `text`."""

import numpy as np
import pytest
from helpers import ROOT, noise, shared, written
from PIL import Image

import cond_attention
from cond_attention.settings.config import flatten

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    return cond_attention.load("text")


def test_it_is_small_and_is_what_its_config_trains(model):
    files = list((ROOT / "cond_attention" / "bundled" / "text").iterdir())
    assert 0 < sum(file.stat().st_size for file in files) <= 12e6
    ours, wanted = map(flatten, (model.config, cond_attention.get_config("text")))
    fitted = {"model.temperature", "data.split_by", "data.direction"}
    assert {key for key in wanted if ours[key] != wanted[key]} == fitted
    assert model.predictor.spec.vocabulary == list(map(chr, range(32, 127)))


@pytest.mark.parametrize("name", ["DejaVuSans", "DejaVuSerif-Bold", "STIXGeneralItalic"])
def test_it_reads_words_numbers_and_codes_from_left_to_right(model, name):
    texts = ["Bakery", "7", "$4.95", "KX-4821", "Coffee", "Main Street", "open!", "13:45"]
    found = model.predict([written(text, name) for text in texts])
    assert [x.text for x in found] == texts
    [maps] = found[0].attention.values()
    assert (np.diff(maps.sum(axis=1).argmax(axis=1)) > 0).all()


@pytest.mark.parametrize("text", ["NO\nENTRY", "Fresh\nBread", "ABC\n1234", "Gate\n27"])
def test_it_reads_two_lines_in_order(model, text):
    [found] = model.predict(written(text))
    assert found.text == text.replace("\n", " ")
    [maps] = found.attention.values()
    rows, end = maps.sum(axis=2) @ np.arange(maps.shape[1]), text.index("\n")
    assert rows[:end].max() < rows[end + 1 :].min()


def test_it_sees_no_text_where_there_is_none(model):
    images = [Image.new("RGB", (90, 30), "teal"), Image.linear_gradient("L"), noise(40, 120)]
    assert [x.text for x in model.predict(images)] == [""] * 3
    [blob] = model.predict(Image.radial_gradient("L"))  # It is not unlike a 0.
    assert not blob.text or blob.confidence < 0.5


@pytest.mark.xfail(reason="It answers 0, with a low confidence.", strict=True)
def test_it_sees_no_text_in_a_round_blob(model):
    assert model.predict(Image.radial_gradient("L"))[0].text == ""


def test_it_seldom_invents_text_in_photos(model):
    found = model.predict(sorted(shared("flickr8k").rglob("*.jpg"))[-500:])
    assert np.mean([bool(x.text) and x.confidence > 0.5 for x in found]) <= 0.01


@pytest.mark.parametrize("name", ["text", "house-numbers"])
def test_an_image_alone_is_read_as_it_is_among_others(name):
    model = cond_attention.load(name)
    images = [written("Bakery"), written("4821"), ROOT / "docs" / "word.png"]
    for image, among in zip(images, model.predict(images), strict=True):
        [alone] = model.predict(image)
        assert alone.text == among.text
        assert alone.confidence == pytest.approx(among.confidence, abs=1e-4)
