"""The tokeniser and the metrics against pycocoevalcap, and the `score` command."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import shared
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer import ptbtokenizer

from cond_attention.captioning.metrics import meteor, tokenizer
from cond_attention.captioning.metrics.scores import caption_scores, meteor_jar
from cond_attention.captioning.metrics.tokenizer import tokenize

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
AWKWARD = [
    "The dog's ball isn't here, and they're sure it can't or won't be; I cannot say",
    "We're gonna see the dogs' toys, y'all, at five o'clock in the '90s or 1990's",
    "He said \"hello\" and 'goodbye', then “left” and didn’t ‘wave’",
    "A cat (black) [small] {round} sits :) <here> on a mat",
    "Mr. Smith and Dr. Jones of St. Louis, U.S.A., meet at 5 p.m. on Main Ave. etc.",
    "No. 7 is vs. no one, e.g. a T.V. in Washington D.C.",
    "It costs $3.50, or 1,000 at 10:30, 50% off #1, -5 degrees, .5 in, 2 1/2 cups",
    "A black/white and/or red/green/blue/pink sign w/ 24/7 on it / here",
    "A café with a piñata, crème brûlée and a naïve Señor in Zürich",
    "A well-lit, two-story T-shirt shop - a 3-d x-ray -- and more... really?! Yes!",
    "Rock 'n' roll at AT&T, b&w, R&B & more at www.example.com or a@example.com",
    "A man.A woman,a child;a dog:a cat",
    "THE MAN'S HAT ISN'T O'Brien's, ma'am",
    "a 5'10\" man, 12\" pizza, 4x4 truck, 2nd place, 747's, 3.5-inch disk, 1950s",
    "Ein Mädchen läuft über die Straße, собака бежит, 犬が走る",
]


def stanford(captions):
    """Runs Stanford's tokeniser as pycocoevalcap does."""
    jar = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    tool = ["edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    text = "".join(" ".join(caption.splitlines()) + "\n" for caption in captions)
    command = ["java", "-Dfile.encoding=UTF-8", "-cp", jar, *tool]
    lines = subprocess.check_output(command, input=text, encoding="utf-8").split("\n")[:-1]
    dropped = {"", *ptbtokenizer.PUNCTUATIONS}
    return [[word for word in line.split(" ") if word not in dropped] for line in lines]


@needs_java
def test_the_tokeniser_agrees_with_stanford_s_on_awkward_text():
    assert [tokenize(caption) for caption in AWKWARD] == stanford(AWKWARD)


@pytest.mark.slow
@needs_java
def test_the_tokeniser_agrees_with_stanford_s_on_real_references():
    stored = json.loads((shared("metrics") / "references.json").read_bytes())
    captions = [entry["caption"] for entry in stored["annotations"]]
    same = [tokenize(c) == words for c, words in zip(captions, stanford(captions), strict=True)]
    assert np.mean(same) >= 0.999


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ("A dog\r\nruns\u2028fast\x0b.", "a dog runs fast"),
        ("a ||| b", "a | | | b"),
        ("कुत्ता दौड़ता है 🐕", "कुत्ता दौड़ता है 🐕"),
        ("cafe\u0301", "café"),
        (" ... ", ""),
    ],
)
def test_no_word_is_lost(caption, words):
    assert tokenize(caption) == words.split()


@pytest.mark.parametrize("seed", range(5))
def test_the_metrics_equal_pycocoevalcap_s_on_random_corpora(seed):
    rng = np.random.default_rng(seed)

    def caption(shortest):
        return " ".join(rng.choice(list("abcdef"), rng.integers(shortest, 14 - 2 * seed)))

    captions = [caption(0) for _ in range(40)]
    references = [[caption(1) for _ in range(rng.integers(1, 8))] for _ in captions]
    pair = dict(enumerate(references)), {i: [text] for i, text in enumerate(captions)}
    expected = {f"Bleu_{n}": x for n, x in enumerate(Bleu(4).compute_score(*pair)[0], 1)}
    expected |= {
        "ROUGE_L": Rouge().compute_score(*pair)[0],
        "CIDEr": Cider().compute_score(*pair)[0],
    }
    assert caption_scores(captions, references) == pytest.approx(expected | {"examples": 40})


@pytest.mark.slow
@needs_java
def test_score_gives_pycocoevalcap_s_figures_for_a_published_model(cli):
    folder = shared("metrics")
    _, out, _ = cli("score", folder / "results.json", folder / "references.json", "--json")
    expected = json.loads((folder / "expected.json").read_text()) | {"examples": 5000}
    scores = json.loads(out)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.fixture
def score(cli, tmp_path):
    texts = ["a dog runs on the grass", "two cats\nsleep ||| on a bed", "un café près du port"]
    annotations = [{"image_id": 42 + i, "caption": text} for i, text in enumerate(texts)]
    (tmp_path / "references.json").write_text(json.dumps({"annotations": annotations}))

    def run(results=annotations):
        (tmp_path / "results.json").write_text(json.dumps(results), encoding="utf-8-sig")
        meteor_jar.cache_clear()
        return cli("score", tmp_path / "results.json", tmp_path / "references.json", "--json")

    yield run
    meteor_jar.cache_clear()


@pytest.mark.slow
@needs_java
def test_meteor_in_a_german_locale_with_line_breaks_and_bars(score, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
    perfect = dict.fromkeys(["Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "METEOR", "ROUGE_L"], 1)
    invented = ["invented_objects", "captions_with_invented_objects", "invented_people"]
    perfect |= dict.fromkeys(invented, 0)
    assert json.loads(score()[1]) == pytest.approx(perfect | {"examples": 3, "CIDEr": 10})


@pytest.mark.parametrize(
    "script",
    [
        None,
        "exit 1",
        "/bin/sleep 60",
        '[ "$1" = -version ]',
        '[ "$1" = -version ] || /bin/sleep 60',
    ],
)
def test_a_java_that_is_absent_dies_or_hangs_costs_only_meteor(
    score, tmp_path, monkeypatch, script
):
    if script:
        (tmp_path / "java").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(meteor, "_START_SECONDS", 0.5)
    monkeypatch.setattr(meteor, "_ANSWER_SECONDS", 0.5)
    status, out, err = score()
    assert status == 0
    assert json.loads(out)["CIDEr"] == pytest.approx(10)
    assert "METEOR" not in out
    assert "METEOR is left out" in err


def test_string_ids_empty_captions_and_a_tiny_corpus(score, monkeypatch):
    monkeypatch.setenv("PATH", "")
    results = [
        {"image_id": 43, "caption": ""},
        {"image_id": "42", "caption": "A dog runs on the grass."},
    ]
    status, out, err = score(results)
    assert (status, json.loads(out)["ROUGE_L"]) == (0, 0.5)
    assert "corpus" in err


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([42, "42"], "more than one caption for image ids 42"),
        ([42, 7, "x"], "ids 7, 'x'"),
        ([None], "entry 1"),
        ([], "no results"),
    ],
)
def test_bad_results_are_named(score, ids, message):
    status, out, err = score([{"image_id": key, "caption": "a dog"} for key in ids])
    assert (status, out) == (2, "")
    assert message in err


WORDS = st.sampled_from(
    [
        "a",
        "I",
        "dog",
        "St",
        "st",
        "No",
        "no",
        "fig",
        "Miss",
        "miss",
        "cannot",
        "etc",
        "ph",
        "d",
        "www",
        "com",
        "5",
        "it",
        "n",
        "é",
    ]
)
MARKS = st.sampled_from([" ", " ", " ", ". ", ", ", ".", ",", " . ", "'s ", "-", "..", "@", "/"])


@pytest.mark.slow
@settings(derandomize=True, max_examples=1000, deadline=None, database=None)
@given(st.lists(st.tuples(WORDS, MARKS).map("".join), max_size=6).map("".join))
def test_the_tokeniser_s_plain_runs(caption):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokenizer, "_PLAIN", re.compile("(?!)"))
        by_the_rules = tokenizer.tokenize(caption)
    assert tokenizer.tokenize(caption) == by_the_rules
