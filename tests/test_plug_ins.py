"""The examples of docs/your-model.md, run as they are written but smaller."""

import json
import re
import sys
from pathlib import Path
from unittest import mock

import pytest
from helpers import ROOT, TINY_CAPTIONS, flags, log_rows, noise
from PIL import Image

from cond_attention.data.folders import data_dir
from cond_attention.encoders.registry import ENCODERS
from cond_attention.settings.models import MODELS
from cond_attention.storage.models import read_model
from cond_attention.tables import runs

pytestmark = [pytest.mark.usefixtures("without_meteor"), pytest.mark.slow]
GUIDE = (ROOT / "docs" / "your-model.md").read_text()
SHORT = {"data.rendered": 24, "train.steps": 2, "train.batch_size": 2}


@pytest.fixture
def guide(cli, tmp_path, monkeypatch):
    """Runs the guide's command that has some words. Each starts with nothing registered."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for code, name in re.findall(r"(?s)```python\n(# (\w+\.py)\n.*?)```", GUIDE):
        (tmp_path / name).write_text(code)
    Image.fromarray(noise(30, 40)).save("a.png")

    def run(words, *more):
        found = re.search(f"(?m)^cond-attention ({words}.*)", GUIDE)
        with mock.patch.dict(MODELS), mock.patch.dict(ENCODERS):
            return cli(*(found[1] if found else words).split(), *more)

    return run


def test_the_reader(guide):
    assert guide("train --import=my_reader", *flags(SHORT))[0] == 0
    assert json.loads(Path("runs/queries/config.json").read_text())["config"]["model"] == {
        "name": "queries",
        "temperature": 1.0,
        "spelling": 0.0,
        "width": 32,
    }
    assert guide("report runs/queries")[0] == 0
    assert guide("export runs/queries exported")[0] == 0
    status, _, err = guide("predict exported a.png")
    assert (status, "'queries'" in err, "--import" in err) == (2, True, True)
    assert guide("predict exported a.png --attention=maps --import=my_reader.py")[0] == 0
    assert Path("maps/a.attention.png").exists()


def test_the_encoder_trains_with_its_batch_norm(guide):
    assert guide("train --import=my_encoder", *flags(SHORT | {"model.hidden": 8}))[0] == 0
    assert read_model("runs/residual")[1]["batch_stats/encoder/BatchNorm_0/mean"].any()
    assert "CIDEr" in guide("eval runs/residual")[1]
    status, _, err = guide("predict runs/residual a.png")
    assert (status, "'residual'" in err, "--import" in err) == (2, True, True)

    # Its features are cached, and the cache knows that the code has changed.
    before = set(data_dir().glob("*/features_*/"))
    Path("my_encoder.py").write_text(Path("my_encoder.py").read_text().replace("relu", "tanh"))
    assert guide("eval runs/residual")[0] == 0
    assert len(set(data_dir().glob("*/features_*/")) - before) == 1


def test_the_captioner_learns_in_a_paper_s_table(guide, scenes, monkeypatch):
    monkeypatch.setattr(runs, "LEARNING_RATE_FACTORS", (1.0,))
    settings = TINY_CAPTIONS | {"train.steps": 80, "train.eval_every": 80, "data.path": scenes}
    del settings["model.dropout"]
    status, out, _ = guide("tables he_table4", f"--data={scenes}", *flags(settings))
    assert (status, "| my_row | conditional attention |" in out) == (0, True)
    assert re.search(r"(?s)\| Deep VS \|.*\| my_row \| \*\*\d", out)
    [run] = Path("results/runs").glob("gru_*")
    assert log_rows(run)[-1]["validation/Bleu_1"] > 0.7
    assert guide(f"predict {run} a.png --attention=maps --import=my_captioner")[0] == 0
    assert Path("maps/a.attention.png").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone.py", "does not exist"), ("gone", "No module named"), ("bad.py", "bad.py, line 2: no")],
)
def test_a_bad_import_is_named(guide, name, message):
    Path("bad.py").write_text("\nraise ValueError('no')")
    status, _, err = guide(f"predict house-numbers a.png --import={name}")
    assert (status, message in err, err.count("\n")) == (2, True, 1)


@pytest.mark.parametrize(
    ("file", "right", "wrong", "flag"),
    [
        ("my_captioner.py", '"places": maps', '"places": maps[..., 0]', "model.name=gru"),
        ("my_encoder.py", "return x", "return x[:, 0]", "encoder.name=residual"),
    ],
)
def test_a_wrong_shape_is_named_before_any_work(guide, file, right, wrong, flag):
    Path(file).write_text(Path(file).read_text().replace(right, wrong))
    status, out, err = guide(f"train --config=demo_captions --import={file} --config.{flag}")
    assert (status, "height, width" in err, "Images" in out) == (2, True, False)
