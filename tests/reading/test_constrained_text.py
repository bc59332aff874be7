"""Patterns and lexicons with the bundled `text`, on drawn and on real images."""

import json
import re

import pytest
from helpers import shared, written

from cond_attention.reading.decoding.constraints import constraint
from cond_attention.reading.metrics.texts import alnum

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model(text_model):
    return text_model


@pytest.mark.parametrize(
    ("shown", "options", "wanted"),
    [
        ("MSH 861", {"pattern": "[A-Z]{3}[0-9]{3}"}, "MSH861"),
        ("MSH 861", {"pattern": ".{6}"}, "MSH861"),
        ("MSH 861", {"pattern": "[A-Z0-9 ]+"}, "MSH 861"),
        ("KX-4071", {"pattern": "[A-Z0-9]{5,8}"}, "KX4071"),
        ("$1,299.50", {"pattern": r"\d+\.\d\d"}, "1299.50"),
        ("(555) 0142", {"pattern": r"\d{7}"}, "5550142"),
        ("MSH861", {"pattern": r"[A-Z]{3} \d{3}"}, "MSH 861"),
        ("B 708569", {"lexicon": ["B708569", "1234"]}, "B708569"),
        ("NEWYORK", {"lexicon": ["New York", "Newark"]}, "New York"),
        ("HOTEL", {"lexicon": ["hotel", "Hotel", "motel"]}, "Hotel"),
        ("hotel", {"lexicon": ["HOTEL", "Hotel", "hotel", "motel"]}, "hotel"),
    ],
)
def test_separators_and_case_do_not_change_the_characters(model, shown, options, wanted):
    [found] = model.predict(written(shown), **options)
    assert (found.text, found.accepted, found.unconstrained) == (wanted, True, None)
    assert found.confidence > (0.1 if " " in wanted else 0.5)


@pytest.mark.parametrize(
    ("shown", "options", "wanted"),
    [
        ("MSH 861", {"pattern": r"[A-Z]{3}-\d{3}"}, "MSH-861"),
        ("12,50", {"pattern": r"\d+\.\d\d"}, "12.50"),
        ("12345678", {"pattern": r"\d\d( \d\d){3}"}, "12 34 56 78"),
        ("Coca Cola", {"lexicon": ["Coca-Cola", "Cocoa"]}, "Coca-Cola"),
        ("McDonalds", {"lexicon": ["McDonald's", "Donald"]}, "McDonald's"),
    ],
)
def test_separators_that_the_constraint_demands_are_supplied(model, shown, options, wanted):
    [found] = model.predict(written(shown), **options)
    assert (found.text, found.accepted, found.confidence < 0.3) == (wanted, True, True)


@pytest.mark.parametrize(
    "options",
    [{"pattern": r"\w+"}, {"pattern": r"\w+ -\w+"}, {"lexicon": ["MSH861", "MSH961", "MS1"]}],
)
def test_alternatives_do_not_change_the_best_answer(model, options):
    [one], [three] = (model.predict(written("MSH 861"), top=top, **options) for top in (1, 3))
    assert (three.text, three.confidence, len(three.alternatives)) == (one.text, one.confidence, 2)
    assert (one.attention["conv4_1"] == three.attention["conv4_1"]).all()


def test_each_character_keeps_its_own_map(model):
    [free], [found] = (model.predict(written("MSH 861"), pattern=x) for x in (None, r"\w+"))
    assert (free.attention["conv4_1"][[0, 1, 2, 4, 5, 6]] == found.attention["conv4_1"]).all()
    assert found.confidence == pytest.approx(free.confidence, rel=1e-3)


@pytest.mark.parametrize(
    ("shown", "options"),
    [
        ("HOTEL", {"pattern": r"\d+"}),
        ("HOTEL", {"lexicon": ["garden", "street"]}),
        ("1250", {"pattern": r"\d+\.\d\d"}),
        ("12 500", {"pattern": r"\d{6}"}),
    ],
)
def test_what_does_not_fit_is_rejected_with_its_own_reading(model, shown, options):
    [found] = model.predict(written(shown), **options)
    assert (found.accepted, found.unconstrained.text) == (False, shown)


def test_the_command_rejects_with_no_flag(cli, tmp_path):
    written("HOTEL").save(file := tmp_path / "a.png")
    _, out, err = cli("predict", "text", file, r"--pattern=\d+")
    assert (out.endswith("\trejected\n"), "reads 'HOTEL'" in err) == (True, True)
    found = json.loads(cli("predict", "text", file, r"--pattern=\d+", "--json")[1])
    assert (found["accepted"], found["unconstrained"]["text"]) == (False, "HOTEL")


def shape_of(label):
    kinds = (next((x for x in ("[A-Z]", "[a-z]", "[0-9]") if re.match(x, c)), "") for c in label)
    return "".join(kind or re.escape(c) for kind, c in zip(kinds, label, strict=True))


@pytest.mark.parametrize("name", ["plates/crops", "words/svt", "words/iiit5k"])
def test_a_constraint_that_the_label_satisfies_spoils_no_right_answer(model, name):
    reader = model.predictor.for_crops()
    records = list(model.open_split(shared(name), "train").records())[:256]
    labels = [record.texts[0] for record in records]
    pixels = [reader.preprocess(record.picture("none")) for record in records]
    read = reader.unconstrained(pixels)
    cases = [*labels, *map(str.lower, labels), *map(str.title, labels)]
    for make in (
        lambda label: (shape_of(label), None),
        lambda label: ("[A-Z0-9]+" if re.fullmatch("[A-Z0-9]+", label) else ".+", None),
        lambda label: (None, labels),
        lambda label: (None, cases),
    ):
        for label, free in zip(labels, read, strict=True):
            fitting = constraint(reader.spec, reader._max_steps, *make(label))
            before, after = (
                reader.answer(x).text for x in (free, reader._constrained(free, fitting))
            )
            assert before != label or after == label
            assert alnum(before) != alnum(label) or alnum(after) == alnum(label)
