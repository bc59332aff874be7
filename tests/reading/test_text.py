"""The bundled model `text`, on crops of one text."""

import re

import numpy as np
import pytest
from helpers import ROOT, noise, shared, written
from PIL import Image, ImageFilter

import cond_attention
from cond_attention.data.pixels.crops import to_pixels
from cond_attention.reading.lines.reader import LineReader
from cond_attention.reading.lines.widths import widths_to_try
from cond_attention.runtime import devices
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


def blurred_words():
    words = "Bakery", "4821", "open", "Main Street"
    return [written(x).filter(ImageFilter.GaussianBlur(r)) for x in words for r in (0, 4.5, 5.5)]


def test_a_doubtful_text_is_read_again_and_the_clearest_reading_stays(text_model):
    reader = text_model.predictor.reader
    plain = LineReader(reader.spec.with_model({"spelling": 0.0}), reader.variables)
    attempts = set()
    for image in blurred_words():
        clarities = {}
        for width in widths_to_try(image.width / image.height, reader.config.data):
            result = plain.decode(to_pixels(image, 32, width)[None])
            clarities[width] = np.exp(np.mean(result.log_p[0, : result.length[0] + 1]))
            if clarities[width] >= 0.94:
                break
        [found] = reader.read_turned([(image, 0)])
        assert len(found.ids) == reader.steps_for(max(clarities, key=clarities.get))
        attempts.add(len(clarities))
    assert attempts >= {1, 3}


def test_an_accelerator_s_batches_give_what_single_lines_give(text_model, monkeypatch):
    reader, images = text_model.predictor.reader, blurred_words()[:3]
    alone = reader.run(images)
    monkeypatch.setattr(devices, "accelerated", lambda: True)
    for one, other in zip(alone, reader.run(images), strict=True):
        np.testing.assert_array_equal(one.ids, other.ids)
        np.testing.assert_allclose(one.log_p, other.log_p, atol=1e-3)


@pytest.mark.parametrize("name", ["text", "house-numbers"])
def test_an_image_alone_is_read_as_it_is_among_others(name):
    model = cond_attention.load(name)
    images = [written("Bakery"), written("4821"), ROOT / "docs" / "word.png"]
    for image, among in zip(images, model.predict(images), strict=True):
        [alone] = model.predict(image)
        assert alone.text == among.text
        assert alone.confidence == pytest.approx(among.confidence, abs=1e-4)
