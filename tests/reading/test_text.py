"""The bundled model `text`, on crops of one text."""

import re

import numpy as np
import pytest
from helpers import ROOT, noise, shared, written
from PIL import Image

import cond_attention
from cond_attention.settings.config import flatten

pytestmark = pytest.mark.slow


def texts(model, images):
    return [x.text for x in model.predict(list(images))]


def test_it_is_small_and_is_what_its_config_trains(text_model):
    files = list((ROOT / "cond_attention" / "bundled" / "text").iterdir())
    assert 0 < sum(file.stat().st_size for file in files) <= 20e6
    ours, wanted = map(flatten, (text_model.config, cond_attention.get_config("text")))
    fitted = {"model.temperature", "data.split_by", "data.direction"}
    assert {key for key in wanted if ours[key] != wanted[key]} == fitted


@pytest.mark.parametrize("name", ["DejaVuSans", "DejaVuSerif-Bold", "STIXGeneralItalic"])
def test_it_reads_words_numbers_and_codes_from_left_to_right(text_model, name):
    wanted = ["Bakery", "7", "$4.95", "KX-4821", "Coffee", "Main Street", "open!", "13:45"]
    found = text_model.predict([written(text, name) for text in wanted])
    assert [x.text for x in found] == wanted
    [maps] = found[0].attention.values()
    assert (np.diff(maps.sum(axis=1).argmax(axis=1)) > 0).all()


@pytest.mark.parametrize(
    "wanted",
    [
        ["über", "Łódź", "Dvořák", "garçon", "São Paulo", "Straße", "Győr", "blåbær"],
        ["₹75", "€19,90", "£8", "¥1200", "25°C", "«Merci»", "© 2024"],
        ["4 7 2", "to be or not", "A 12"],
        ["M0T0R", "CH3CK", "PR1CE"],
    ],
    ids=["accents", "signs", "spaces", "codes"],
)
def test_it_reads_a_text_as_it_is_written(text_model, wanted):
    assert texts(text_model, (written(text, "DejaVuSansMono-Bold") for text in wanted)) == wanted


def test_it_reads_a_line_of_100_characters_with_a_map_for_each(text_model):
    line = "The museum opens at 9:30 on weekdays, and tickets for children under twelve cost only "
    line += "4.50 all year."
    [found] = text_model.predict(written(line, "DejaVuSans"))
    assert (len(line), found.text) == (100, line)
    [maps] = found.regions[0].attention.values()
    assert (np.diff(maps.sum(axis=1).argmax(axis=1)) > 0).all()


@pytest.mark.parametrize("angle", [90, 180, 270])
def test_it_reads_a_turned_text_and_its_corners_start_where_the_text_does(text_model, angle):
    wanted = ["Platform", "RECEIPT", "5247", "Keep this side up"]
    images = [written(text).rotate(angle, expand=True) for text in wanted]
    found = text_model.predict(images)
    assert [x.text for x in found] == wanted
    first, second, *_ = np.array(found[0].regions[0].corners).view(complex).ravel()
    assert abs((second - first) / abs(second - first) - np.exp(-1j * np.radians(angle))) < 0.1


def test_a_text_that_reads_both_ways_is_read_upright(text_model):
    assert texts(text_model, map(written, ["9080", "66", "dip"])) == ["9080", "66", "dip"]


def test_it_reads_stacked_characters(text_model):
    wanted = ["MOTEL", "TGHU5273", "BAR"]
    assert texts(text_model, (written("\n".join(text)) for text in wanted)) == wanted


@pytest.mark.parametrize("text", ["NO\nENTRY", "Fresh\nBread", "ABC\n1234", "Gate\n27"])
def test_it_reads_two_lines_in_order(text_model, text):
    assert text_model.predict(written(text))[0].text.split() == text.split()


@pytest.mark.parametrize("left", [4, 200, 380])
def test_it_reads_a_number_anywhere_in_a_table_s_cell(text_model, left):
    word = written("58")
    cell = Image.new("RGB", (450, 56), "ivory")
    cell.paste(word, (left, 9))
    assert texts(text_model, [cell]) == ["58"]


@pytest.mark.parametrize("text", ["Привет", "Ελλάδα", "ქართული", "12☂"])
def test_characters_outside_its_alphabet_get_a_low_confidence(text_model, text):
    assert text_model.predict(written(text, "DejaVuSans"))[0].confidence < 0.3


def test_it_sees_no_text_where_there_is_none(text_model):
    images = [Image.new("RGB", (90, 30), "teal"), Image.linear_gradient("L"), noise(40, 120)]
    assert texts(text_model, [*images, Image.radial_gradient("L")]) == [""] * 4


def test_it_seldom_invents_text_in_photos(text_model):
    """Photos of people often do show text, on signs and clothes, so these are photos of dogs."""
    folder = shared("flickr8k")
    captions = (folder / "Flickr8k.token.txt").read_text()
    dogs = set(re.findall(r"(?m)^(\S+\.jpg)#0\t.*\bdogs?\b", captions))
    found = text_model.predict(sorted(x for x in folder.rglob("*.jpg") if x.name in dogs)[-500:])
    assert np.mean([bool(x.text) and x.confidence > 0.5 for x in found]) <= 0.01


@pytest.mark.parametrize("name", ["text", "house-numbers"])
def test_an_image_alone_is_read_as_it_is_among_others(name):
    model = cond_attention.load(name)
    images = [written("Bakery"), written("4821"), ROOT / "docs" / "word.png"]
    for image, among in zip(images, model.predict(images), strict=True):
        [alone] = model.predict(image)
        assert alone.text == among.text
        assert alone.confidence == pytest.approx(among.confidence, abs=1e-4)
