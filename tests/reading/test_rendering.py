"""The text that `text` learns from, in a corpus of matplotlib's fonts."""

import csv
import shutil
from random import Random

import numpy as np
import pytest
from helpers import TINY, assert_same_end, configured, write_corpus
from matplotlib.ft2font import FT2Font

import cond_attention
from cond_attention.data.fonts import font_file
from cond_attention.reading.alphabet import ALPHABET, ASCII, UNKNOWN
from cond_attention.reading.regions.cutting import cut_rectangle
from cond_attention.reading.regions.maps import Rectangle
from cond_attention.reading.synthetic.batches import Order, crop_batch, echoed, page
from cond_attention.reading.synthetic.camera import Framing
from cond_attention.reading.synthetic.corpus import open_corpus
from cond_attention.reading.synthetic.crops import crop
from cond_attention.reading.synthetic.stamps import random_style
from cond_attention.reading.synthetic.typesetting import set_text
from experiments.text_corpus import font_check, fonts, words


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.mark.parametrize(("aspect", "length"), [(4, 15), (16, 63)])
def test_every_crop_has_a_text_that_the_model_can_give_and_a_box_for_each_character(
    path, aspect, length
):
    crops = [crop(open_corpus(str(path)), Random(seed), aspect, length) for seed in range(400)]
    for _, text, boxes in crops:
        assert len(boxes) == len(text) or (text == UNKNOWN and not len(boxes))
        assert len(text) <= length
        assert text == " ".join(text.split())
        assert set(text) <= set(ALPHABET + UNKNOWN)
        assert (abs(boxes[:, :2] - 0.5) < 0.6).all()
    assert 0 < sum(not x.text for x in crops) < 30
    assert 0 < sum(x.text == UNKNOWN for x in crops) < 40
    assert aspect / 3 < np.median([x.image.width / x.image.height for x in crops]) < 1.2 * aspect
    again = crop(open_corpus(str(path)), Random(7), aspect, length)
    assert again.image.tobytes() == crops[7].image.tobytes()


@pytest.mark.parametrize("layout", ["line", "two lines", "stack"])
def test_characters_are_where_their_boxes_say_and_in_reading_order(path, layout):
    corpus, text = open_corpus(str(path)), "HMHNEB" if layout == "stack" else "HMH NEB"
    for rng in map(Random, range(60)):
        style = random_style(text, "screen", corpus, rng)
        masks = set_text(text, style, layout, Framing(0.3, 1.0, 0.2, 0), corpus, rng)
        boxes = masks.boxes[[c != " " for c in text]]
        for x, y, across, down in boxes * np.tile(masks.text.size, 2):
            assert np.mean(masks.text.crop((x - across, y - down, x + across, y + down))) > 12
        x, y, _, down = boxes.T
        assert (np.diff(x[:3]) > 0).all()
        assert y[3:].mean() > y[:3].mean() + down[0] if layout == "two lines" else x[3] > x[2]


def test_the_regions_of_a_page_hold_ink(path):
    pages = [page(open_corpus(str(path)), Random(seed), (256, 256)) for seed in range(40)]
    contrasts = [
        np.ptp(cut_rectangle(image, region).convert("L"))
        for image, regions in pages
        for region in map(Rectangle.fitted, regions)
        if region.is_inside(image.size)
    ]
    assert len(contrasts) > 40
    assert min(contrasts) > 10


def test_a_batch_is_the_same_however_the_hosts_share_it(path):
    order = Order(str(path), "seed", range(4), (64, 16), ASCII, 12)
    whole, half = crop_batch(order), crop_batch(order._replace(indices=range(2, 4)))
    np.testing.assert_equal(half, {name: array[2:] for name, array in whole.items()})


@pytest.mark.parametrize("echo", [1, 2, 3])
def test_each_batch_is_used_about_echo_times_and_a_resumed_run_gets_the_same_ones(echo):
    whole = list(echoed(int, int, range(900), echo))
    assert list(echoed(int, int, range(333, 900), echo)) == whole[333:]
    assert set(np.bincount(whole)[120:-120]) == {echo}


def test_a_font_keeps_only_the_characters_that_it_draws_rightly():
    def check(name):
        return font_check.check(font_file(name), known)

    known = font_check.known_shapes()
    assert set(check("STIXGeneralBol").characters) >= set(ASCII.strip())
    assert check("cmex10") is None  # Brackets, in the letters' places.
    assert set("az19").isdisjoint(getattr(check("cmsy10"), "characters", ""))


def test_a_corpus_is_gathered_without_copies_or_symbol_fonts(tmp_path):
    (unpacked := tmp_path / "unpacked").mkdir()
    for name, font in {"a": "DejaVuSans", "b": "DejaVuSans", "c": "cmex10"}.items():
        shutil.copy(font_file(font), unpacked / f"{name}.ttf")
    (unpacked / "damaged.otf").write_text("no font")
    for name in words.WORD_LISTS:
        (unpacked / name).write_text("cat\ncat's\ncafé\n", "utf-8")
    fonts.gather_fonts(unpacked, tmp_path)
    words.gather_words(unpacked, tmp_path)
    [font] = csv.DictReader((tmp_path / "fonts.csv").read_text().splitlines())
    assert FT2Font(str(tmp_path / font["file"])).family_name == "DejaVu Sans"
    assert open_corpus(str(tmp_path)).word(Random(0), "english") == "cat"


@pytest.mark.slow
def test_a_run_on_drawn_text_resumes_exactly_and_only_validates_on_real_images(
    path, folder, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("cond_attention.reading.synthetic_task._SAMPLE_SIZE", 24)
    monkeypatch.setattr("cond_attention.reading.synthetic_task._WIDTH_CYCLE", (1,))

    def train(run, steps):
        own = {"data.corpus": path, "data.path": folder, "train.steps": steps}
        own |= {"optimizer.schedule": "constant", "train.eval_every": 2, "train.log_every": 1}
        shape = {key: TINY[key] for key in ("model.widths", "model.depths", "model.pools")}
        own |= shape | {"model.attend": "conv2_1", "model.mixers": 1, "train.batch_size": 2}
        own |= {"locator.name": "", "data.width": 64, "data.height": 16, "model.hidden": 8}
        return cond_attention.train(configured("text", own), tmp_path / run)

    train("whole", 4), train("parts", 2)
    model = train("parts", 4)
    assert_same_end(tmp_path / "parts", tmp_path / "whole")
    held_out = 120 - model.evaluate()["examples"]
    assert f" train, {held_out} validation" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("data.corpus=", "which only synthetic text has"),
        ("data.corpus=nowhere", "needs the fonts.csv"),
    ],
)
def test_text_needs_its_corpus(flag, message, cli, tmp_path):
    status, _, err = cli("train", "--config=text", f"--config.{flag}", f"--workdir={tmp_path}")
    assert (status, message in err) == (2, True)
