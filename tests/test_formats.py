"""Models stored by each release must go on opening. Never rewrite what is in stored/."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import noise

import cond_attention
from cond_attention.storage.models import read_model
from cond_attention.storage.spec import FORMAT_VERSION

STORED = Path(__file__).with_name("stored")
MODELS = sorted(path.parent for path in STORED.glob("*/*/config.json"))


def test_the_current_format_has_stored_models():
    assert {path.parent.name for path in MODELS} == {f"v{n + 1}" for n in range(FORMAT_VERSION)}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_model_has_its_names_and_gives_its_answer(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.name]
    assert sorted(read_model(path)[1]) == expected["names"]
    [prediction] = cond_attention.load(path).predict([noise(30, 40)])
    assert prediction.text == expected["text"]
    np.testing.assert_allclose(prediction.confidence, expected["confidence"], rtol=1e-3)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/reader_workdir")))
def test_a_stored_workdir_resumes(path, tmp_path, capsys):
    config = cond_attention.load(path).config
    config.train.steps += 1
    cond_attention.train(config, shutil.copytree(path, tmp_path / "run"))
    assert "Resuming from step 2" in capsys.readouterr().out
