"""`predict` with `top`, `diverse` and `prefix`. tests/decoding has the search itself."""

import itertools
import json

import numpy as np
import pytest
from helpers import ROOT, noise
from PIL import Image
from rapidfuzz.distance import Levenshtein

import cond_attention
from cond_attention import InputError

pytestmark = pytest.mark.slow
STORED = ROOT / "tests" / "stored" / "v1"
IMAGES = [noise(30, 40), noise(30, 40, 1) // 4]


@pytest.fixture(scope="module", params=["conditional_export", "guided_export"])
def model(request):
    return cond_attention.load(STORED / request.param)


@pytest.mark.parametrize("diverse", [False, True])
def test_top_keeps_the_answer_and_adds_less_probable_ones(model, diverse):
    more = model.predict(IMAGES, top=3, diverse=diverse)
    for plain, found in zip(model.predict(IMAGES), more, strict=True):
        assert (found.text, found.confidence) == (plain.text, plain.confidence)
        texts, confidences = zip((found.text, found.confidence), *found.alternatives, strict=True)
        assert (len(texts), plain.alternatives) == (3, [])
        assert list(confidences) == sorted(confidences, reverse=True)
        pairs = itertools.combinations(map(str.split, texts), 2)
        assert min(itertools.starmap(Levenshtein.distance, pairs)) > diverse


def test_the_start_of_its_own_answer_changes_nothing_of_greedy_decoding(model, monkeypatch):
    monkeypatch.setitem(model.config.decode, "beam_size", 1)
    [plain] = model.predict(IMAGES[0])
    [found] = model.predict(IMAGES[0], prefix=f" {plain.tokens[0].text.upper()}, ")
    rest = plain.confidence / plain.tokens[0].probability  # The prefix does not count.
    assert (found.text, found.confidence) == (plain.text, pytest.approx(rest, rel=1e-5))
    for name, maps in plain.attention.items():
        np.testing.assert_allclose(found.attention[name], maps, atol=1e-6)


def test_an_unknown_word_stays_the_user_s(model):
    with pytest.warns(UserWarning, match="does not know 'zebra'"):
        [found] = model.predict(IMAGES[0], top=2, prefix="Zebra")
    assert [text.split()[0] for text in (found.text, found.alternatives[0].text)] == ["zebra"] * 2
    assert len(found.tokens) > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 0}, "from 1 to 100"),
        ({"top": 2.5}, "whole number"),
        ({"prefix": "a " * 30}, "shorten the prefix"),
        ({"prefix": ["a"]}, "give words"),
    ],
)
def test_impossible_requests_are_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        model.predict(IMAGES, **options)


def test_the_command_prints_a_line_for_each_caption(cli, tmp_path):
    Image.fromarray(IMAGES[0]).save(file := tmp_path / "a.png")
    command = "predict", STORED / "conditional_export", file
    flags = "--top=3", "--diverse", "--prefix=a"
    found = json.loads(cli(*command, *flags, "--json")[1])
    wanted = [
        f"{file}\t{x['text']}\t{x['confidence']:.3g}" for x in (found, *found["alternatives"])
    ]
    assert (cli(*command, *flags)[1].splitlines(), len(wanted)) == (wanted, 3)
    assert "alternatives" not in json.loads(cli(*command, "--json")[1])
    assert "--top" in cli(*command, "--diverse")[2]
    status, _, err = cli("predict", STORED / "reader_export", file, "--prefix=1")
    assert (status, "for captioners" in err) == (2, True)
