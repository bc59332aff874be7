"""Exports that are rounded to 16 bits, and name their encoder instead of holding it."""

import json
import pickle
import shutil

import numpy as np
import pytest
import safetensors.numpy
from helpers import ROOT, TINY_CAPTIONS, configured, noise

import cond_attention
from cond_attention import InputError
from cond_attention.storage.models import read_model
from cond_attention.storage.spec import FORMAT_VERSION
from cond_attention.storage.trees import to_named

pytestmark = [pytest.mark.usefixtures("without_meteor"), pytest.mark.slow]
STORED = ROOT / "tests" / "stored" / "v2"
NAMED = STORED / "named_export"


@pytest.fixture
def served(hub):
    return shutil.copy(STORED / "encoder.safetensors", hub / "model.safetensors")


def weights(model):
    return to_named(cond_attention.load(model).predictor.variables)


@pytest.mark.parametrize("tuned", [0, 1])
def test_only_an_encoder_that_the_hub_has_is_left_out(served, scenes, tmp_path, cli, tuned):
    settings = {"data.path": scenes, "train.steps": 2, "encoder.weights": "someone/tiny"}
    settings["stages.stage1.encoder_rate"] = tuned
    cond_attention.train(configured("coco_cond:small", TINY_CAPTIONS | settings), tmp_path / "run")
    _, _, err = cli("export", tmp_path / "run", tmp_path / "small", "--compact")
    spec, stored = read_model(tmp_path / "small")
    assert ("encoder is kept" in err) == any("/encoder/" in name for name in stored) == tuned
    assert tuned or spec.encoder["source"] == f"someone/tiny@{'0' * 40}"
    whole, small = weights(tmp_path / "run"), weights(tmp_path / "small")
    assert {k: x.dtype for k, x in small.items()} == {k: x.dtype for k, x in whole.items()}
    for name, array in whole.items():
        np.testing.assert_allclose(small[name], array, rtol=5e-4, atol=1e-7)


def test_a_plain_export_or_pickle_of_it_needs_no_hub(served, tmp_path, cli):
    wanted, pickled = weights(NAMED), pickle.dumps(cond_attention.load(NAMED))
    assert cli("export", NAMED, tmp_path / "whole")[0] == 0
    served.unlink()
    shutil.rmtree(tmp_path / "hub")
    np.testing.assert_equal(weights(tmp_path / "whole"), wanted)
    assert pickle.loads(pickled).predict(noise(30, 40))[0].text
    stored = json.loads((tmp_path / "whole" / "config.json").read_text())
    assert stored["format_version"] == FORMAT_VERSION


def test_a_run_can_start_from_it(served, scenes, tmp_path):
    settings = {"data.path": scenes, "train.steps": 1, "init_from": NAMED, "model.hidden": 4}
    cond_attention.train(configured("coco_cond:small", TINY_CAPTIONS | settings), tmp_path / "run")
    name = "params/encoder/conv0/kernel"
    np.testing.assert_equal(weights(tmp_path / "run")[name], weights(NAMED)[name])


def test_the_download_is_announced_and_made_once(served, capsys):
    weights(NAMED)
    served.unlink()
    weights(NAMED)
    assert capsys.readouterr().err.count("Downloading someone/tiny") == 1


def test_other_weights_under_that_name_are_refused(served):
    arrays = safetensors.numpy.load_file(served)
    safetensors.numpy.save_file({name: 2 * array for name, array in arrays.items()}, served)
    with pytest.raises(InputError, match="not the encoder that this model was trained with"):
        weights(NAMED)


def test_offline_it_says_what_to_do(hub, monkeypatch, cli):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    status, _, err = cli("predict", NAMED, ROOT / "docs" / "number.png")
    assert (status, "could not be reached" in err, "cond-attention export" in err) == (2, 1, 1)


def offline(*args, **kwargs):
    from huggingface_hub.file_download import hf_hub_download

    return hf_hub_download(*args, **kwargs, local_files_only=True)


def test_a_reader_is_halved_and_reads_the_same(tmp_path, cli):
    assert cli("export", "house-numbers", tmp_path, "--compact")[0] == 0
    assert (tmp_path / "model.safetensors").stat().st_size < 2e6
    assert cond_attention.load(tmp_path).predict(ROOT / "docs" / "number.png")[0].text == "2741"
