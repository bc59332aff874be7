"""The text that `text` learns from, in a corpus of matplotlib's fonts."""

import csv
import shutil
from random import Random

import numpy as np
import pytest
from helpers import TINY, assert_same_end, configured, write_corpus

import cond_attention
from cond_attention.data.fonts import font_file
from cond_attention.reading.datasets.corpus import ALPHABET, open_corpus
from cond_attention.reading.datasets.phrases import phrase
from cond_attention.reading.datasets.signs import sign
from cond_attention.reading.datasets.typesetting import set_text
from experiments import text_corpus


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


def test_every_sign_has_a_text_that_the_model_can_give_and_a_place_for_each_character(path):
    signs = [sign(open_corpus(str(path)), Random(seed)) for seed in range(500)]
    for image, text, boxes in signs:
        assert (image.mode, boxes.shape) == ("RGB", (len(text), 4))
        assert len(text) <= 25
        assert text == " ".join(text.split())
        assert (abs(boxes[:, :2] - 0.5) < 0.55).all()
    phrases = (phrase(open_corpus(str(path)), Random(seed)) for seed in range(10_000))
    assert set("".join(phrases)) == set(ALPHABET) >= set("".join(x.text for x in signs))
    assert 5 < sum(not x.text for x in signs) < 30
    assert sign(open_corpus(str(path)), Random(7)).image.tobytes() == signs[7].image.tobytes()


def test_characters_are_where_their_boxes_say_and_in_reading_order(path):
    corpus, lines = open_corpus(str(path)), []
    for rng in map(Random, range(200)):
        ink = set_text("HMH NEB", corpus.typeface(rng), corpus, rng)
        for x, y, across, down in np.delete(ink.boxes, 3, axis=0) * np.tile(ink.text.size, 2):
            assert np.mean(ink.text.crop((x - across, y - down, x + across, y + down))) > 12
        (x, y, _, down), second = ink.boxes.T, ink.boxes[4, 0] < ink.boxes[2, 0]
        assert (np.diff(x[:3]) > 0).all()
        assert not second or y[4:].mean() > y[:3].mean() + down[0]
        lines.append(1 + second)
    assert 50 < lines.count(2) < 110


def test_a_font_keeps_only_the_characters_that_it_draws_rightly():
    def check(name):
        return text_corpus.check(font_file(name), known)

    known = text_corpus.known_shapes()
    assert set(check("STIXGeneralBol").characters) >= set(ALPHABET.strip())
    assert check("cmex10") is None  # Brackets, in the letters' places.
    assert set("az19").isdisjoint(getattr(check("cmsy10"), "characters", ""))


def test_a_corpus_is_gathered_without_copies_or_symbol_fonts(tmp_path):
    (unpacked := tmp_path / "unpacked").mkdir()
    for name, font in {"a": "DejaVuSans", "b": "DejaVuSans", "c": "cmex10"}.items():
        shutil.copy(font_file(font), unpacked / f"{name}.ttf")
    (unpacked / "damaged.otf").write_text("no font")
    for name in text_corpus.WORD_LISTS:
        (unpacked / name).write_text("cat\ncat's\ncafé\n", "utf-8")
    text_corpus.gather(unpacked, tmp_path)
    [font] = csv.DictReader((tmp_path / "fonts.csv").read_text().splitlines())
    assert (tmp_path / font["file"]).read_bytes() == font_file("DejaVuSans").read_bytes()
    assert open_corpus(str(tmp_path)).word(Random(0)) == "cat"


@pytest.mark.slow
def test_a_run_on_drawn_text_resumes_exactly_and_only_validates_on_real_images(
    path, folder, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("cond_attention.reading.synthetic_task._SAMPLE_SIZE", 24)

    def train(run, steps):
        own = {"data.corpus": path, "data.path": folder, "train.steps": steps}
        own |= {"optimizer.schedule": "constant", "train.eval_every": 2, "train.log_every": 1}
        shape = {key: TINY[key] for key in ("model.widths", "model.depths", "model.pools")}
        own |= shape | {"model.attend": "conv2_1", "model.mixers": 1, "train.batch_size": 2}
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
