"""Models stored by each release must go on opening. Never rewrite what is in stored/."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import noise

import cond_attention
from cond_attention.inference.loading import predictor_for
from cond_attention.models import registry
from cond_attention.storage.models import read_model
from cond_attention.storage.spec import FORMAT_VERSION, Spec
from cond_attention.storage.trees import named_leaves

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


def array_names(config_name):
    config = cond_attention.get_config(f"{config_name}:small")
    if config.task == "captioning":
        config.encoder.name = "tiny"
    model = predictor_for(Spec(config, list("0123456789")))
    return sorted(named_leaves(jax.eval_shape(model.initial_variables, jax.random.key(0))))


def test_every_other_built_in_model_keeps_its_array_names():
    pinned = json.loads((STORED / "v1" / "names.json").read_text())
    assert {name: " ".join(array_names(name)) for name in pinned} == pinned
    models = registry._MODELS.items()
    assert {name for name, model in models if model.__module__.startswith("cond_attention.")} == {
        *(cond_attention.get_config(name).model.name for name in pinned),
        *(read_model(path)[0].config.model.name for path in MODELS),
    }
