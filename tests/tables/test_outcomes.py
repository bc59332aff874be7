"""A stored score is used only for the settings, data and revision that it was taken with."""

import csv
import json
import re
import runpy
import shutil

import jax
import pytest
from helpers import ROOT, configured, narrow, write_folder
from PIL import Image

import cond_attention
from cond_attention.settings.models import MODELS
from cond_attention.tables import runs
from cond_attention.tables.definitions import Row, row_config
from cond_attention.tables.named_files import named_files

pytestmark = pytest.mark.slow
ROW = """
import cond_attention

def get_config():
    config = cond_attention.get_config("reader")
    config.model.name = "mine"
    config.data.update(height=8, width=8)
    config.train.update(steps=2, batch_size=2)
    return config
"""


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def table(cli, tmp_path, monkeypatch):
    """A table of the user's. Returns the command's output, and whether it took any step."""
    monkeypatch.setitem(MODELS, "mine", None)
    cond_attention.register_model("mine")(narrow(3))
    labels = write_folder(tmp_path / "data", 12) / "labels.csv"
    rows = labels.read_text().splitlines()[1:]
    splits = ["test"] * 3 + ["val"] * 2 + ["train"] * 7
    labels.write_text(
        "\n".join(["file,text,split", *map(",".join, zip(rows, splits, strict=True))])
    )
    (tmp_path / "row.py").write_text(ROW)
    (tmp_path / "table.py").write_text('TABLE = {"rows": [("=a|b", "row.py")]}')

    def run(*words):
        places = f"--data={tmp_path}/data", f"--workdir={tmp_path}/out"
        status, out, err = cli("tables", tmp_path / "table.py", "--scale=full", *places, *words)
        assert status == 0, err
        return out, "validation:" in out

    return run


def test_other_test_data_is_scored_again_without_training(table, tmp_path):
    assert table()[1]
    assert "Seed" not in table()[0]
    labels = tmp_path / "data" / "labels.csv"
    labels.write_text(re.sub(r"(?m)^0.png,\w+", "0.png,x", labels.read_text()))
    out, trained = table()
    assert ("scoring again" in out, trained) == (True, False)
    Image.new("RGB", (48, 24)).save(tmp_path / "data" / "1.png")
    assert "scoring again" in table()[0]
    first, *_, last = outcomes = lines_of(tmp_path / "out/outcomes/table.jsonl")
    assert len({outcome["data"]["test"] for outcome in outcomes}) == 3
    assert (last["data"]["training"], last["seconds"]) == (
        first["data"]["training"],
        first["seconds"],
    )

    made = last["provenance"]
    assert made["command"].startswith("cond-attention tables ")
    assert (made["versions"]["jax"], "cpu" in made["hardware"]) == (jax.__version__, True)
    assert bool(made["commit"]) == bool(shutil.which("git") and (ROOT / ".git").exists())
    assert "| =a&#124;b | **" in out
    assert next(csv.DictReader((tmp_path / "out/table.csv").open()))["row"] == "'=a|b"


def test_other_training_data_settings_or_revisions_are_trained_anew(table, tmp_path):
    assert table()[1]
    assert not table("--config.train.checkpoint_every=7")[1]
    assert table("--config.model.hidden=4")[1]
    Image.new("RGB", (48, 24)).save(tmp_path / "data" / "11.png")
    assert table()[1]
    MODELS["mine"].module.revision = 2
    assert table()[1]
    assert not table()[1]


@pytest.fixture
def old(cli, tmp_path):
    workdir = shutil.copytree(ROOT / "tests/stored/v1-ec4177a/tables", tmp_path / "old")
    began = json.loads((ROOT / "tests/stored/v1-ec4177a/expected.json").read_text())
    words = began["reader_workdir"]["flags"].split()[1:]
    command = "tables", "he_table2", "--rows=att2", f"--workdir={workdir}", *words
    return workdir, lambda: cli(*command, "--config.train.steps=6")


@pytest.mark.parametrize("kept", [True, False])
def test_outcomes_of_format_1_are_taken_over_without_training(old, kept):
    workdir, run = old
    before = [json.loads(path.read_text()) for path in workdir.glob("*/outcomes/*.json")]
    if not kept:
        shutil.rmtree(next(workdir.glob("*/runs")))
    status, out, _ = run()
    assert (status, "validation:" in out, "scoring again" in out) == (0, False, kept)
    assert ("| att2 | **" in out, "| att2\\* | **" in out) == (kept, not kept)
    after = lines_of(workdir / "outcomes/he_table2.jsonl")
    assert len(after) == len(before) + kept == 4 + kept
    for outcome in before:
        del outcome["format_version"]
        assert any(outcome.items() <= new.items() for new in after)
    assert "Seed" not in run()[1]


def test_an_old_score_on_another_number_of_test_images_is_not_shown(old, monkeypatch):
    workdir, run = old
    for path in workdir.glob("*/outcomes/*.json"):
        path.write_text(path.read_text().replace('"examples":2', '"examples":3'))
    monkeypatch.setattr(runs.Runs, "train", lambda *_: ())
    assert "| att2 | - / 97.15 | - / - | not run yet |" in run()[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ROWS = []", "needs a dict named TABLE"),
        ('TABLE = {"rows": ["svhn_att2"]}', "(name, config)"),
        ('TABLE = {"row": []}', "'row'"),
        ('TABLE = {"rows": [("a", "demo")], "comparisons": [("demo", "b")]}', "compares 'b'"),
        ('TABLE = {"rows": [("a", "demo"), ("b", "coco_nic")]}', "all readers or all captioners"),
        ('TABLE = {"rows": [("a", "gone.py")]}', "no config"),
    ],
)
def test_a_mistake_in_a_table_s_file_is_named(cli, tmp_path, text, message):
    (tmp_path / "table.py").write_text(text)
    status, _, err = cli("tables", tmp_path / "table.py", f"--workdir={tmp_path}")
    assert (status, message in err) == (2, True), err


def test_a_model_key_goes_to_the_rows_that_have_it_and_some_row_must(cli):
    overrides = {"model.hidden": "7", "model.kernel": "3"}
    att2, cnn = (
        row_config(Row("", name), "small", overrides) for name in ("svhn_att2", "svhn_cnn11")
    )
    assert (att2.model.hidden, cnn.model.kernel) == (7, 3)
    status, _, err = cli("tables", "he_table2", "--dry-run", "--config.model.hiden=7")
    assert (status, "did you mean 'model.hidden'" in err) == (2, True)


def test_a_file_that_a_setting_names_counts_by_its_content(table, tmp_path):
    def start_from(seed):
        shutil.rmtree(tmp_path / "start", ignore_errors=True)
        config = runpy.run_path(str(tmp_path / "row.py"))["get_config"]()
        config.update(seed=seed, init_from="")
        config.data.path = tmp_path / "data"
        cond_attention.train(config, tmp_path / "start")
        return table(f"--config.init_from={tmp_path}/start")[1]

    assert [start_from(seed) for seed in (1, 1, 2)] == [True, False, True]


@pytest.mark.parametrize("key", ["encoder.weights", "data.entities"])
def test_an_edit_inside_a_named_folder_is_noticed(tmp_path, key):
    config, seen = configured("coco_cond:small", {key: tmp_path}), []
    (tmp_path / "inner").mkdir()
    for content in "aab":
        (tmp_path / "inner" / "file").write_text(content)
        seen.append(named_files(config))
    assert seen[0] == seen[1] != seen[2]
