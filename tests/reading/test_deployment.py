"""Alternatives, constraints, thresholds and "no text", as a user meets them."""

import json
import math
import re
import shutil

import numpy as np
import pytest
from helpers import blocks, tiny_config, write_folder
from hypothesis import given, settings
from hypothesis import strategies as st

import cond_attention
from cond_attention import InputError
from cond_attention.decoding.positions import best_temperature
from cond_attention.reading.metrics.texts import deployment_scores

EVERY = [*"bgr", *(a + b for a in "bgr" for b in "bgr")]
seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
texts = st.text("ab-", max_size=4)


@pytest.fixture(scope="module")
def model(workdir):
    return cond_attention.load(workdir)


@pytest.fixture
def image(tmp_path):
    blocks("rg", np.random.default_rng(0)).save(tmp_path / "rg.png")
    return tmp_path / "rg.png"


def ranked(model, image, **options):
    [best] = model.predict(image, top=50, **options)
    assert math.prod(token.probability for token in best.tokens) >= best.confidence * 0.999
    assert all(len(maps) == len(best.text) for maps in best.attention.values())
    return dict([(best.text, best.confidence), *best.alternatives])


def test_constraints_pick_from_all_the_texts_in_their_order(model, image):
    every = ranked(model, image)
    assert (next(iter(every)), sorted(every)) == ("rg", sorted(EVERY))
    assert list(every.values()) == sorted(every.values(), reverse=True)
    assert 0.9 < sum(every.values()) < 1.001
    for pattern, lexicon in (("b.?", None), (None, ["gb", "b", "rr"]), (".b", ["gb", "b", "bb"])):
        fits = [x for x in every if re.fullmatch(pattern or ".*", x) and x in (lexicon or every)]
        found = ranked(model, image, pattern=pattern, lexicon=lexicon)
        assert list(found) == fits
        assert list(found.values()) == pytest.approx([every[x] for x in fits], rel=1e-3)


@pytest.mark.parametrize(
    "content",
    [
        b"gb\nrb",
        b"\xef\xbb\xbfgb\r\n\r\n rb \r\ngb\r\n",
        "gb\rrb\r".encode("utf-16"),
        b"gb\t\nrb\xa0\n",
    ],
    ids=["clean", "Notepad", "UTF-16", "pasted"],
)
def test_a_lexicon_file_as_people_save_it(model, image, tmp_path, content):
    (path := tmp_path / "list.txt").write_bytes(content)
    assert ranked(model, image, lexicon=path) == ranked(model, image, lexicon=["gb", "rb"])


def test_a_lexicon_s_own_spelling_is_answered_and_what_cannot_be_read_is_named(
    model, image, capsys
):
    assert model.predict(image, lexicon=["RG", "b", "xyz"])[0].text == "RG"
    assert "Leaving out 1 of the lexicon's entries, such as 'xyz'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": r"\d+"}, "fits no text that this model can give"),
        ({"pattern": "r{3}"}, "up to 2 characters"),
        ({"pattern": ""}, "fits no text"),
        ({"pattern": 7}, "as a string"),
        ({"lexicon": []}, "has no entry"),
        ({"lexicon": [7]}, "must be strings"),
        ({"lexicon": 7}, "a file or a list"),
        ({"lexicon": ["xyz"]}, "can give no entry"),
        ({"lexicon": ["r"], "pattern": "g"}, "no entry that fits the pattern"),
        ({"lexicon": "nowhere.txt"}, "There is no file"),
        ({"min_confidence": 90}, "from 0 to 1"),
        ({"min_confidence": math.nan}, "from 0 to 1"),
    ],
    ids=str,
)
def test_refusals(model, image, options, message):
    with pytest.raises(InputError, match=message):
        model.predict(image, **options)


def test_the_commands_constrain_and_reject(workdir, image, cli):
    flags = "--pattern=[bg].", "--top=2", "--min-confidence=0.5"
    found = json.loads(cli("predict", workdir, image, "--json", *flags)[1])
    assert (found["text"][1], found["accepted"], len(found["alternatives"])) == ("g", False, 1)
    assert cli("predict", workdir, image, *flags)[1].count("\trejected\n") == 2
    assert "rejected" not in cli("predict", workdir, image, flags[2])[1]
    results = image.with_name("results.json")
    scores = json.loads(cli("eval", workdir, "--json", "--pattern=r", f"--results={results}")[1])
    rows = json.loads(results.read_text())
    assert {row["text"] for row in rows} == {"r"}
    assert scores["sequence_accuracy"] == np.mean([row["label"] == "r" for row in rows])


def distance(a, b):
    if not (a and b):
        return len(a + b)
    return min(
        distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0])
    )


@seeded
@given(st.lists(st.tuples(texts, texts | st.none(), st.sampled_from([0.1, 0.5, 0.9])), min_size=1))
def test_the_scores_follow_their_definitions(rows):
    rows = [(text, text if label is None else label, sure) for text, label, sure in rows]
    scores = deployment_scores(*zip(*rows, strict=True))
    edits, length = sum(distance(a, b) for a, b, _ in rows), sum(len(b) for _, b, _ in rows)
    assert scores["character_error_rate"] == edits / max(length, 1)
    kept = {t: [a == b for a, b, sure in rows if sure >= t] for *_, t in rows}
    least = min((t for t, right in kept.items() if np.mean(right) >= 0.98), default=None)
    assert scores["threshold_at_98"] == least
    assert scores["coverage_at_98"] == len(kept.get(least, [])) / len(rows)


def test_alnum_accuracy_ignores_case_and_punctuation_but_no_letter():
    pairs = [
        ("Joe's", "JOES"),
        ("A-1 2", "a12"),
        ("É", "é"),
        ("é", "e"),
        ("京1", "沪1"),
        ("कि", "क"),
    ]
    assert deployment_scores(*zip(*pairs, strict=True), [1] * 6)["alnum_accuracy"] == 0.5


def test_a_few_images_that_are_all_right_do_not_make_a_reader_certain():
    logits = np.tile([[[3.0, 0, 0], [0, 0, 3]]], (8, 1, 1))
    confidence = 1 / (1 + 2 * np.exp(-3 / best_temperature(logits, np.ones(8, bool), True))) ** 2
    assert confidence == pytest.approx(9 / 10, abs=0.01)


@pytest.fixture(scope="module")
def with_empties(tmp_path_factory):
    folder = write_folder(tmp_path_factory.mktemp("empty") / "images", 120)
    with open(folder / "labels.csv", "a") as table:
        for index in range(30):
            blocks("", np.random.default_rng(index)).save(folder / f"none{index}.png")
            table.write(f"none{index}.png,\n")
    return folder


@pytest.mark.slow
def test_empty_labels_teach_no_text(with_empties, image, tmp_path, cli, capsys):
    config = tiny_config(with_empties, **{"data.no_text": True, "locator.boxes": True})
    model = cond_attention.train(config, tmp_path / "run")
    assert "Images with empty labels: none" in capsys.readouterr().err
    nothing, something = model.predict([blocks("", np.random.default_rng(99)), image], top=2)
    assert (nothing.text, nothing.tokens, nothing.box, something.text) == ("", [], None, "rg")
    assert nothing.confidence > 0.5
    assert nothing.draw().size
    assert model.predict(with_empties / "none0.png", pattern=".+")[0].text
    assert cli("report", tmp_path / "run")[0] == 0


def test_reader_takes_empty_labels_as_no_text_unless_told_otherwise(with_empties, cli):
    def images(*flags):
        found = json.loads(cli("data", with_empties, "--json", *flags)[1])
        return sum(found["splits"].values()), " ".join(found["oddities"])

    count, oddities = images()
    assert (count, "They mean no text" in oddities) == (150, True)
    assert images("--config.data.skip_bad=True")[0] == 150
    assert images("--config.data.skip_bad=True", "--config.data.no_text=False")[0] == 120
    assert "data.no_text=True" in images("--config=reader_from_scratch")[1]


def test_labels_that_are_all_empty_are_refused(with_empties, tmp_path):
    folder = shutil.copytree(with_empties, tmp_path / "images")
    (folder / "labels.csv").write_text("file,text\n" + "".join(f"{i}.png,\n" for i in range(40)))
    with pytest.raises(InputError, match="Every training label is empty"):
        cond_attention.train(tiny_config(folder, **{"data.no_text": True}), tmp_path / "run")
