"""`predict --compare` runs several models, and draws them in one picture for each image."""

import json

import numpy as np
import pytest
from helpers import ROOT, narrow
from PIL import Image

import cond_attention
from cond_attention.settings.models import MODELS

pytestmark = pytest.mark.slow
WORD, NUMBER = ROOT / "docs" / "word.png", ROOT / "docs" / "number.png"
BLIND = ROOT / "tests" / "stored" / "v1-ec4177a" / "registered_workdir"


def contains(whole, part):
    """Returns whether a picture is somewhere at the left edge of another."""
    strip, part = np.asarray(whole)[:, : part.width], np.asarray(part)
    return any((strip[y : y + len(part)] == part).all() for y in range(len(strip) - len(part) + 1))


def test_each_model_answers_and_is_drawn_as_it_would_be_alone(cli, workdir, tmp_path):
    (tmp_path / "bad.png").write_text("No image.")
    images = WORD, tmp_path / "bad.png", NUMBER
    flags = f"--compare={workdir}", f"--attention={tmp_path}/maps", "--json"
    status, out, err = cli("predict", "text", *images, *flags)
    assert (status, err.count("bad.png")) == (2, 1)
    results = list(map(json.loads, out.splitlines()))
    assert [(x["file"], x["model"]) for x in results] == [
        (str(image), model) for image in (WORD, NUMBER) for model in ("text", str(workdir))
    ]
    assert len(list((tmp_path / "maps").iterdir())) == 2
    for result in results[:2]:
        alone, _ = cond_attention.load(result["model"]).predict([WORD, NUMBER])
        assert result["text"] == alone.text
        assert contains(Image.open(result["picture"]), alone.draw())


def test_a_model_without_attention_is_listed_too(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS, "narrow", None)
    cond_attention.register_model("narrow")(narrow(3))
    status, out, _ = cli("predict", BLIND, WORD, "--compare=text", f"--attention={tmp_path}")
    first, second = (line.split("\t") for line in out.splitlines())
    assert (status, first[1], second[1:3]) == (0, str(BLIND), ["text", "HOTEL"])
    assert (tmp_path / "word.attention.png").exists()


def test_coco_results_are_refused_for_several_models(cli, tmp_path):
    status, _, err = cli("predict", "text", WORD, "--compare=text", f"--coco={tmp_path}/a.json")
    assert (status, "--compare" in err) == (2, True)
