"""`reader` and `photo_reader`, which start from `text` unless they cannot."""

import json

import numpy as np
import pytest
from helpers import configured, flags, narrow
from PIL import Image

import cond_attention
from cond_attention.data.pixels.crops import Box
from cond_attention.data.records import Piece, Record, Split
from cond_attention.reading.training.input_size import choose_size
from cond_attention.settings.config import flatten
from cond_attention.settings.fallback import fallback_values
from cond_attention.storage.models import read_model
from cond_attention.tasks import task_for

cond_attention.register_model("mine")(narrow(4))


def settled(name, start=None, **settings):
    config = configured(name, settings)
    start = start or config.init_from
    earlier = read_model(start)[0].config if start else None
    config = task_for(config).config
    config.update_from_flattened_dict(fallback_values(config, earlier))
    return flatten(config)


@pytest.mark.parametrize(
    "settings",
    [
        {"init_from": ""},
        {"init_from": "house-numbers", "train.steps": 1500},
        {"model.name": "mine"},
        {"model.name": "goodfellow"},
        {"model.widths": "8,8,8,8", "optimizer.learning_rate": 0.001},
    ],
    ids=str,
)
def test_where_texts_weights_do_not_fit_reader_is_the_recipe_from_scratch(settings):
    assert settled("reader", **settings) == flatten(configured("reader_from_scratch", settings))


@pytest.mark.parametrize("settings", [{}, {"model.name": "ctc_reader"}, {"data.height": 64}])
def test_where_they_fit_it_tunes_them(settings):
    assert settled("reader", **settings) == flatten(configured("reader", settings))


@pytest.mark.parametrize(
    ("name", "size", "text", "wanted"),
    [
        ("reader", (96, 32), "words", (32, 128)),
        ("reader", (220, 100), "ABC123", (48, 192)),
        ("reader", (110, 50), "ABC123", (48, 128)),
        ("reader", (880, 400), "ABC", (32, 128)),
        ("reader", (1200, 100), "x" * 12, (32, 256)),
        ("reader", (100, 100), "two lines", (64, 128)),
        ("reader", (900, 30), "x" * 40, (32, 256)),
        ("reader_from_scratch", (192, 48), "ABCD1234", (32, 192)),
        ("photo_reader", (400, 400), "words", (32, 128)),
    ],
)
def test_the_input_follows_from_the_shapes_and_the_labels(name, size, text, wanted):
    records = [Record("a", (text,), Box(9, 9, 96, 32), Image.new("RGB", size))]
    choose_size(
        config := configured(name, {"data.crop": "none"}), Split([Piece(1, records.copy, "")])
    )
    assert (config.data.height, config.data.width) == wanted


@pytest.mark.slow
def test_a_run_that_began_from_scratch_resumes_under_reader(folder, tmp_path, cli):
    own = f"--workdir={tmp_path}", *flags({"data.path": folder, "train.batch_size": 2})
    assert cli("train", "--config=reader_from_scratch", *own, "--config.train.steps=1")[0] == 0
    status, out, _ = cli("train", "--config=reader", *own, "--config.train.steps=2")
    assert (status, "Resuming from step 1" in out) == (0, True)


@pytest.mark.slow
def test_reader_loads_all_of_text_and_takes_its_steps_from_the_data(
    folder, tmp_path, cli, monkeypatch
):
    monkeypatch.setattr("cond_attention.engine.run._TUNING_EPOCHS", 3.5)
    own = flags({"data.path": folder, "train.batch_size": 2, "optimizer.learning_rate": 1e-9})
    status, out, _ = cli("train", "--config=reader", f"--workdir={tmp_path}", *own)
    assert (status, "from text. Not loaded: none" in out) == (0, True)
    assert json.loads((tmp_path / "config.json").read_text())["config"]["train"]["steps"] == 3
    (text, before), (tuned, after) = read_model("text"), read_model(tmp_path)
    assert tuned.vocabulary == text.vocabulary
    weights = [name for name in before if name.startswith("params/") and "locator" not in name]
    assert len(weights) > 80
    for name in weights:
        np.testing.assert_allclose(after[name], before[name], atol=1e-6)
