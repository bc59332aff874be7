"""Models stored by each release must go on opening. Never rewrite what is in stored/."""

import json
import shutil

import jax
import numpy as np
import pytest
from helpers import ROOT, Tokens, log_rows, narrow, noise

import cond_attention
from cond_attention.engine import step
from cond_attention.settings.models import MODELS
from cond_attention.storage.models import read_model
from cond_attention.storage.spec import FORMAT_VERSION, Spec
from cond_attention.storage.trees import named_leaves
from cond_attention.tasks import task_for

pytestmark = pytest.mark.usefixtures("without_meteor")
cond_attention.register_model("narrow")(narrow(3))
cond_attention.register_encoder("tokens")(Tokens)
STORED = ROOT / "tests" / "stored"
FOLDERS = sorted(path.parent for path in STORED.glob("*/*/config.json"))


def test_the_current_format_has_stored_models():
    assert {path.parent.name[:2] for path in FOLDERS} == {
        f"v{n + 1}" for n in range(FORMAT_VERSION)
    }


@pytest.mark.slow
@pytest.mark.parametrize("path", FOLDERS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_model_has_its_names_and_gives_its_answer(path, hub):
    shutil.copy(STORED / "v2" / "encoder.safetensors", hub / "model.safetensors")
    expected = json.loads((path.parent / "expected.json").read_text())[path.name]
    assert sorted(read_model(path)[1]) == expected["names"]
    [prediction] = cond_attention.load(path).predict([noise(30, 40)])
    assert prediction.text == expected["text"]
    np.testing.assert_allclose(prediction.confidence, expected["confidence"], rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("path", [STORED / "v1" / "reader_workdir"])
def test_a_stored_workdir_resumes_with_its_own_config(path, tmp_path, capsys):
    config = cond_attention.load(path).config
    config.train.steps += 1
    cond_attention.train(config, shutil.copytree(path, tmp_path / "run"))
    assert "Resuming from step 2" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    sorted(STORED.glob("v1-*/*_workdir")) + sorted(STORED.glob("v3/*_workdir")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_the_command_that_began_a_run_continues_it_as_its_release_did(
    path, tmp_path, cli, monkeypatch
):
    # The recorded losses have the dropout masks of JAX's own generator.
    monkeypatch.setattr(step, "dropout_key", lambda key: key)
    expected = json.loads((path.parent / "expected.json").read_text())[path.name]
    run = shutil.copytree(path, tmp_path / "run")
    command = "train", *expected["flags"].split(), f"--workdir={run}"
    status, out, err = cli(*command, "--config.train.steps=3")
    assert (status, "Resuming from step 2" in out, "Warning" in err) == (0, True, False)
    assert log_rows(run)[-2]["loss"] == pytest.approx(expected["next_loss"], rel=1e-4)
    assert "Resuming from step 3" in cli(*command, "--config.train.steps=3")[1]


def array_names(config_name, locator=None, **model):
    config = cond_attention.get_config(f"{config_name}:small")
    config.model.update({key: value for key, value in model.items() if key in config.model})
    if config.task == "captioning":
        config.encoder.name = "tiny"
    if locator is not None:
        config.locator.name = locator
    model = task_for(config).predictor(Spec(config, list("0123456789")))
    return sorted(named_leaves(jax.eval_shape(model.initial_variables, jax.random.key(0))))


@pytest.mark.slow
def test_every_other_built_in_model_keeps_its_array_names():
    pinned = json.loads((STORED / "v1" / "names.json").read_text())
    assert {name: " ".join(array_names(name, normalise=False)) for name in pinned} == pinned
    later = json.loads((STORED / "v2" / "names.json").read_text())
    assert {name: " ".join(array_names(name)) for name in later} == later
    words = json.loads((STORED / "v2" / "text_names.json").read_text())
    # The first `text` was a reader of words, with these settings and no locator.
    first = {"mixers": 2, "reach": 0, "layer_norm": False, "locator": ""}
    assert {name: " ".join(array_names(name, spelling=0.0, **first)) for name in words} == words
    assert array_names("text", **first) == [*words["text"].split(), "spelling/words"]
    assert array_names("text") == json.loads((STORED / "v3" / "text_names.json").read_text())
    assert {name for name, model in MODELS.items() if model.built_in} | {"narrow"} == {
        *(cond_attention.get_config(name).model.name for name in pinned),
        *(cond_attention.get_config(name).model.name for name in words),
        *(read_model(path)[0].config.model.name for path in FOLDERS),
    }
