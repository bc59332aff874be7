"""eval, predict and export, as commands and through the API."""

import json
import math
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, blocks, write_folder

import cond_attention


def test_the_public_api():
    names = {"InputError", "Prediction", "get_config", "load", "register_model", "train"}
    names |= {"Decoder", "register_encoder"}
    assert set(cond_attention.__all__) == names | {"models"}
    assert all(callable(getattr(cond_attention, name)) for name in names)


def test_eval_and_predict_agree_on_every_example(cli, folder, workdir, tmp_path):
    results = tmp_path / "results.json"
    status, out, _ = cli("eval", workdir, "--split=train", "--json", f"--results={results}")
    rows = {row["file"]: row for row in json.loads(results.read_text())}
    assert status == 0
    assert len(rows) > 64  # More than one batch, and a padded last one.
    right = sum(row["text"] == row["label"] for row in rows.values())
    keys = {"examples", "sequence_accuracy", "digit_accuracy", "coverage_at_98"}
    keys |= {"alnum_accuracy", "character_error_rate", "threshold_at_98"}
    assert json.loads(out).keys() == keys
    assert json.loads(out)["sequence_accuracy"] == right / len(rows)

    status, out, _ = cli("predict", workdir, *(folder / name for name in rows), "--json")
    for row, line in zip(rows.values(), map(json.loads, out.splitlines()), strict=True):
        assert list(line) == ["file", "text", "confidence", "tokens", "box", "accepted", "regions"]
        assert line["text"] == row["text"] == "".join(token["text"] for token in line["tokens"])
        assert line["confidence"] == pytest.approx(row["confidence"], rel=1e-4)
        assert line["confidence"] <= math.prod(t["probability"] for t in line["tokens"]) + 1e-6


def test_eval_scores_all_of_new_data_but_only_the_test_share_of_a_moved_copy(
    folder, workdir, tmp_path
):
    model = cond_attention.load(workdir)
    assert model.evaluate(write_folder(tmp_path / "new", 21, seed=1))["examples"] == 21
    assert model.evaluate(shutil.copytree(folder, tmp_path / "moved")) == model.evaluate()
    with (tmp_path / "moved" / "labels.csv").open("a") as table:
        table.write(f"{tmp_path}/new/0.png,r\n")
    edited = model.evaluate(tmp_path / "moved" / "labels.csv")
    assert edited["examples"] - model.evaluate()["examples"] in (0, 1)
    splits = ("train", "validation", "test")
    assert sum(model.evaluate(split=split)["examples"] for split in splits) == 120


def test_paths_images_and_arrays_give_one_answer(workdir, tmp_path, monkeypatch):
    image = blocks("gb", np.random.default_rng(0))
    image.save(tmp_path / "a.png")
    monkeypatch.setenv("HOME", str(tmp_path))
    model = cond_attention.load(workdir)
    predictions = model.predict(["~/a.png", image, np.asarray(image)]) + model.predict(image)
    assert [p.text for p in predictions] == ["gb"] * 4
    for prediction in predictions:
        assert prediction.confidence == pytest.approx(predictions[0].confidence, rel=1e-5)
        assert prediction.attention["conv1_1"].shape == (2, 8, 16)
        np.testing.assert_allclose(prediction.attention["conv2_1"].sum((1, 2)), 1, rtol=1e-5)
    assert model.predict([]) == []


def test_predict_answers_the_good_files_and_draws_each_under_its_own_name(
    cli, folder, workdir, tmp_path
):
    (tmp_path / "below").mkdir()
    for name in ("$x$ <b>.png", "a.png", "a.JPG", "below/a.png"):
        shutil.copy(folder / "0.png", tmp_path / name)
    for name in ("a empty.png", ".DS_Store", "notes.txt"):
        (tmp_path / name).touch()
    for _ in range(2):  # The second time, the folder also holds the pictures of the first.
        status, out, err = cli("predict", workdir, tmp_path, "gone.png", f"--attention={tmp_path}")
        assert status == 2
        assert len(out.splitlines()) == len(list(tmp_path.rglob("*.attention.png"))) == 4
        assert "a empty.png is empty" in err
        assert "gone.png is missing" in err


def test_an_export_predicts_alone_without_tfds_grain_or_orbax(cli, folder, workdir, tmp_path):
    assert cli("export", workdir, tmp_path / "model")[0] == 0
    assert cli("export", workdir, tmp_path / "model")[0] == 2
    program = (
        "import sys, cond_attention\n"
        "print(cond_attention.load(sys.argv[1]).predict([sys.argv[2]])[0].confidence)\n"
        "assert not {'tensorflow_datasets', 'grain', 'orbax'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", program, tmp_path / "model", folder / "0.png"]
    expected = cond_attention.load(workdir).predict([folder / "0.png"])[0].confidence
    assert float(subprocess.check_output(command, cwd=ROOT)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", '{"format_version": 99}', "upgrade"),
        ("config.json", "{", "damaged"),
        ("vocabulary.json", "null", "damaged"),
        ("vocabulary.json", "", "vocabulary.json"),
        ("vocabulary.json", '["r"]', "do not fit"),
        ("model.safetensors", "cut", "damaged"),
    ],
)
def test_a_damaged_export_is_named(cli, folder, workdir, tmp_path, file, content, message):
    cli("export", workdir, tmp_path)
    (tmp_path / file).write_text(content)
    status, _, err = cli("predict", tmp_path, folder / "0.png")
    assert status == 2
    assert message in err
