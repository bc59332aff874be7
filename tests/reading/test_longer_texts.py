"""A text that is longer than any training label is read whole, or gets a low confidence."""

import jax
import numpy as np
import pytest
from helpers import blocks, configured, tiny_config, written
from PIL import Image

import cond_attention
from cond_attention.inference.model import model_from_weights
from cond_attention.reading.training.augment import lengthen_text
from cond_attention.settings.config import with_changes
from cond_attention.storage.models import read_model

pytestmark = pytest.mark.slow


def test_a_reader_tuned_on_five_digits_reads_more(tmp_path):
    rng, rows = np.random.default_rng(0), ["file,text"]
    for text in ("".join(map(str, rng.integers(10, size=5))) for _ in range(30)):
        written(text).save(tmp_path / f"{text}.png")
        rows.append(f"{text}.png,{text}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    settings = {"data.path": tmp_path, "train.steps": 4, "train.batch_size": 4}
    settings |= {"optimizer.learning_rate": 5e-3, "train.calibrate": False}
    model = cond_attention.train(configured("reader", settings), tmp_path / "run")
    texts = ["48213", "896396", "903172645810", "Meter 903172645810 was read in März"]
    assert [x.text for x in model.predict(list(map(written, texts)))] == texts
    assert model.predict(written(texts[2]), pattern=r"\d+")[0].text == texts[2]
    assert model.predict(written("896396"), lexicon=["89639", "896396"])[0].text == "896396"
    others = [written("48213").rotate(90, expand=True), written("4\n8\n2\n1\n3")]
    assert [x.text for x in model.predict(others)] == ["48213"] * 2


def at_one_size(max_length):
    """Returns the reader of `text` as one that squeezes every image to the same size."""
    spec, weights = read_model("text")
    changes = {"data.max_length": max_length, "data.keep_aspect": False, "locator.name": ""}
    weights = {name: x for name, x in weights.items() if "/locator/" not in name}
    return model_from_weights(spec._replace(config=with_changes(spec.config, changes)), weights, "")


def test_a_reader_of_one_size_reads_a_little_more_and_is_then_unsure():
    model, texts = at_one_size(5), ["48213", "6526672", "903172645810"]
    longest, longer, cut = model.predict(list(map(written, texts)))
    assert [longest.text, longer.text] == texts[:2]
    assert longest.confidence == pytest.approx(np.prod([x.probability for x in longest.tokens]))
    assert cut.confidence < 0.02
    assert model.predict(written(texts[-1]), pattern=r"\d+")[0].confidence < 0.02


def test_a_reader_from_scratch_is_unsure_of_one_block_more(folder, tmp_path):
    model = cond_attention.train(tiny_config(folder, **{"train.steps": 1000}), tmp_path)
    rng = np.random.default_rng(0)
    usual = np.asarray(blocks("rg", rng))
    longer = np.hstack([usual[:, :24], usual[:, 2:]])
    sure, unsure = model.predict([usual, Image.fromarray(longer)])
    assert (sure.text, sure.confidence > 0.8, unsure.confidence < 0.5) == ("rg", True, True)


@pytest.mark.parametrize("seed", range(3))
def test_an_overlong_picture_keeps_both_ends_and_repeats_one_stretch(seed):
    ramp = np.broadcast_to(np.arange(200, dtype=np.uint8)[:, None], (2, 200, 3))
    row = np.asarray(lengthen_text(ramp, jax.random.key(seed), 5))[0, :, 0]
    [back] = -np.diff(row)[np.diff(row) < 0]
    assert (row[0] < 1, row[-1] > 198, 0.12 * 200 < back < 0.35 * 200) == (True, True, True)
