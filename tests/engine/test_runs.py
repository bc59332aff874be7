"""Whole runs: learning, stopping, resuming and refusing."""

import json
import math
import shutil
import signal
import subprocess
import sys
import time

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import (
    ROOT,
    assert_same_end,
    configured,
    log_rows,
    prepare,
    prepared_task,
    tiny_config,
    tiny_flags,
    write_folder,
)

import cond_attention
from cond_attention import InputError
from cond_attention.engine.parallel import Parallel
from cond_attention.runtime.signals import deferred_signals
from cond_attention.storage import checkpoints
from cond_attention.storage.spec import read_spec
from cond_attention.storage.trees import nest
from cond_attention.storage.workdir import Workdir

pytestmark = pytest.mark.slow


@pytest.fixture
def copy(workdir, tmp_path):
    return shutil.copytree(workdir, tmp_path / "copy")


def test_a_run_learns_and_leaves_its_records(workdir):
    scores = json.loads((workdir / "scores.json").read_text())
    assert scores["split"] == "test"
    assert scores["sequence_accuracy"] >= 0.9
    rows = log_rows(workdir)
    assert [row["step"] for row in rows if "loss" in row] == [1, *range(10, 201, 10)]
    validated = [(r["validation/sequence_accuracy"], r["step"]) for r in rows if "loss" not in r]
    assert Workdir(workdir).best.newest().step == max(validated)[1]
    assert Workdir(workdir).latest.steps() == [150, 200]
    assert b"validation/digit_accuracy" in next((workdir / "tensorboard").iterdir()).read_bytes()
    assert (workdir / "attention" / "00.png").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_weights(cli, folder, workdir, tmp_path, number):
    flags = [*tiny_flags(folder), f"--workdir={tmp_path}"]
    job = subprocess.Popen(
        [sys.executable, "-m", "experiments.main", *flags],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # Background jobs ignore it.
    )
    while job.poll() is None and not Workdir(tmp_path).latest.steps():
        time.sleep(0.005)
    job.send_signal(signal.SIGSTOP)
    refusal = cli("train", *flags)
    job.send_signal(number)
    job.send_signal(signal.SIGCONT)
    out, _ = job.communicate()
    assert out.startswith("Backend cpu, devices: 2")
    assert refusal[0] == 2
    assert "Another job" in refusal[2]
    assert job.returncode == (130 if number == signal.SIGINT else -number)
    step = Workdir(tmp_path).latest.steps()[-1]
    assert step < 200
    assert (f"Saved step {step}" in out) == (number != signal.SIGKILL)

    status, out, _ = cli("train", *flags)
    assert status == 0
    assert f"Resuming from step {step}" in out
    assert_same_end(tmp_path, workdir)


def test_a_signal_still_stops_the_job_if_its_save_fails(capsys):
    def failing_save():
        with deferred_signals():
            signal.raise_signal(signal.SIGTERM)
            raise InputError("The disk is full")

    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    try:
        with pytest.raises(SystemExit, match="stopped"):
            failing_save()
    finally:
        signal.signal(signal.SIGTERM, before)
    assert "The disk is full" in capsys.readouterr().err


@pytest.mark.parametrize("damage", ["truncate", "flip", "remove"])
def test_a_damaged_newest_checkpoint_is_passed_over(folder, workdir, copy, capsys, damage):
    files = [path for path in copy.glob("checkpoints/latest/200/**/*") if path.is_file()]
    largest = max(files, key=lambda path: path.stat().st_size)
    data = largest.read_bytes()
    if damage == "remove":
        for path in files:
            path.unlink()
    else:
        flipped = bytes(byte ^ (index % 500 == 250) for index, byte in enumerate(data))
        largest.write_bytes(data[:100] if damage == "truncate" else flipped)
    with (copy / "metrics.jsonl").open("a") as file:
        file.write('{"step": 2')
    cond_attention.train(tiny_config(folder), copy)
    assert "Resuming from step 150" in capsys.readouterr().out
    assert_same_end(copy, workdir)


def test_with_every_checkpoint_damaged_nothing_is_overwritten(folder, copy):
    for path in copy.glob("checkpoints/latest/*/_METADATA"):
        path.write_text("?")
    with pytest.raises(InputError, match="Every checkpoint"):
        cond_attention.train(tiny_config(folder), copy)
    assert Workdir(copy).latest.steps() == [150, 200]


def test_a_full_disk_keeps_the_last_checkpoint(folder, workdir, copy, monkeypatch):
    def full(*args, **kwargs):
        raise ValueError("RESOURCE_EXHAUSTED: No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.ocp.Checkpointer, "save", full)
        with pytest.raises(InputError, match="free some disk space"):
            cond_attention.train(tiny_config(folder, **{"train.steps": 210}), copy)
    np.testing.assert_equal(*(Workdir(path).latest.newest().arrays for path in (copy, workdir)))


def test_more_steps_moved_data_and_other_intervals_are_the_same_run(folder, copy, tmp_path, capsys):
    moved = shutil.copytree(folder, tmp_path / "moved")
    cond_attention.train(tiny_config(moved, **{"train.steps": 210, "train.log_every": 5}), copy)
    assert "Resuming from step 200" in capsys.readouterr().out
    assert [row["step"] for row in log_rows(copy)[-3:]] == [205, 210, 210]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1, "model.hidden": 8}, "model.hidden was 16 and is now 8, seed was 0"),
        ({"data.width": 40}, "data.width was 32"),
        ({"data.alphabet": "rgbx"}, "data.alphabet"),
        ({"train.steps": 100}, "at step 200, past train.steps"),
    ],
)
def test_another_run_is_refused_and_nothing_changes(folder, workdir, copy, changes, message):
    with pytest.raises(InputError, match=message):
        cond_attention.train(tiny_config(folder, **changes), copy)
    for name in ("config.json", "vocabulary.json", "metrics.jsonl"):
        assert (copy / name).read_bytes() == (workdir / name).read_bytes()


def test_new_labels_need_more_steps_and_get_a_new_best_checkpoint(workdir, copy, tmp_path, capsys):
    other = write_folder(tmp_path / "other", 40, seed=1)
    table = other / "labels.csv"
    table.write_text(table.read_text().replace(",r", ",b", 10))
    with pytest.raises(InputError, match="finished run on other labels"):
        cond_attention.train(tiny_config(other), copy)
    best = Workdir(copy).best.newest()
    Workdir(copy).best.save(best.step, nest(best.arrays), **best.info | {"score": 2.0})
    model = cond_attention.train(
        tiny_config(other, init_from=workdir, **{"train.steps": 210}), copy
    )
    assert Workdir(copy).best.newest().step == 210
    assert "init_from only applies to a new" in capsys.readouterr().err
    assert model.config.init_from == ""


def test_a_folder_with_someone_else_s_config_is_left_alone(folder, tmp_path):
    (tmp_path / "config.json").write_text('{"mine": 1}')
    with pytest.raises(InputError, match="not from cond-attention"):
        cond_attention.train(tiny_config(folder), tmp_path)
    assert (tmp_path / "config.json").read_text() == '{"mine": 1}'


def test_init_from_loads_what_fits_and_lists_the_rest(folder, workdir, tmp_path, capsys):
    changes = {"model.attend": "conv2_1", "train.steps": 1, "optimizer.learning_rate": 1e-9}
    model = cond_attention.train(tiny_config(folder, init_from=workdir, **changes), tmp_path)
    assert "Not loaded: params/classifier/kernel, params/step/lstm" in capsys.readouterr().out
    old, new = (
        m.predictor.variables["params"]["encoder"]["fc"]
        for m in (cond_attention.load(workdir), model)
    )
    np.testing.assert_allclose(new["kernel"], old["kernel"], atol=1e-6)


@cond_attention.register_model("plain")
class Plain(nn.Module):
    """A user's model: no attention, a loss term, and a variable of its own."""

    num_classes: int
    length: int
    fails_at: int = -1

    @nn.compact
    def __call__(self, images, train):
        calls = self.variable("counts", "calls", jnp.int32, 0)
        if train:
            calls.value += 1
        logits = nn.Dense(self.length * self.num_classes)(images.reshape(len(images), -1))
        term = jnp.where(calls.value == self.fails_at, jnp.nan, 100.0)
        return logits.reshape(-1, self.length, self.num_classes), {"losses": {"term": term}}


def plain_config(folder, fails_at=-1, **changes):
    config = tiny_config(folder, **{"train.steps": 30, "train.checkpoint_every": 10} | changes)
    with config.unlocked():
        config.model = {"name": "plain", "fails_at": fails_at}
    return config


def test_a_registered_model_trains_and_says_that_it_has_no_attention(folder, tmp_path, cli):
    model = cond_attention.train(plain_config(folder), tmp_path)
    assert model.predictor.variables["counts"]["calls"] == 30
    assert log_rows(tmp_path)[0]["loss"] > log_rows(tmp_path)[0]["loss/term"] == 100
    status, _, err = cli("predict", tmp_path, folder / "0.png", f"--attention={tmp_path}/maps")
    assert status == 0
    assert "no attention" in err
    assert not (tmp_path / "maps").exists()


def test_a_nan_stops_at_its_step_and_keeps_the_last_checkpoint(folder, tmp_path):
    with pytest.raises(InputError, match="at step 23"):
        cond_attention.train(plain_config(folder, fails_at=23), tmp_path)
    assert Workdir(tmp_path).latest.newest().step == 20


@pytest.mark.parametrize("parallelism", ["shard_map", "pmap"])
def test_several_steps_to_a_call_change_nothing_and_never_recompile(
    folder, tmp_path, monkeypatch, parallelism
):
    compiled, calls, call = [], [], Parallel.__call__

    def counted(self, state, batches, taken):
        calls.append(len(batches))
        return call(self, state, batches, taken)

    def listen(event, _, **details):
        if event.endswith("backend_compile_duration") and calls[1:]:
            compiled.append(details["fun_name"])

    changes = {"train.steps": 33, "train.eval_every": 10, "optimizer.learning_rate": 1e-4}
    cond_attention.train(plain_config(folder, **changes), tmp_path / "one")
    changes |= {"train.steps_per_call": 5, "train.profile_calls": 1, "parallelism": parallelism}
    monkeypatch.setattr(Parallel, "__call__", counted)
    jax.monitoring.register_event_duration_secs_listener(listen)
    cond_attention.train(plain_config(folder, **changes), tmp_path / "five")
    jax.monitoring.unregister_event_duration_listener(listen)

    assert calls == [1, 4, 5, 5, 5, 5, 5, 3]
    assert "jit(_read)" in compiled  # The first validation compiles; the train step must not.
    assert not [name for name in compiled if "steps" in name]
    one, five = (Workdir(tmp_path / run).latest.newest().arrays for run in ("one", "five"))
    assert five["variables/counts/calls"] == five["step"] == 33
    for name in one:
        np.testing.assert_allclose(five[name], one[name], atol=1e-5, err_msg=name)
    for row, wanted in zip(log_rows(tmp_path / "five"), log_rows(tmp_path / "one"), strict=True):
        assert row == pytest.approx(wanted, rel=1e-4)
    assert list(tmp_path.glob("five/tensorboard/plugins/profile/*/*.xplane.pb"))


def test_long_labels_are_skipped_in_training_and_wrong_in_evaluation(folder, tmp_path, capsys):
    model = cond_attention.train(plain_config(folder, **{"data.max_length": 1}), tmp_path)
    skipped = int(capsys.readouterr().err.split("Skipping ")[1].split()[0])
    scores = model.evaluate(split="train")
    assert 0 < skipped <= scores["examples"] * (1 - scores["sequence_accuracy"]) + 1e-6


def test_size_alphabet_length_and_boxes_come_from_the_data(tmp_path, capsys):
    folder = write_folder(tmp_path / "data", 20)
    rows = (folder / "labels.csv").read_text().splitlines()[1:]
    table = ["file,text,left,top,width,height", *(f"{row},-16,2,80,20" for row in rows)]
    (folder / "labels.csv").write_text("\n".join(table))
    config = plain_config(folder, **{"data.height": 0, "data.width": 0})
    model = cond_attention.train(config, tmp_path / "run")
    data = model.config.data
    assert (data.crop, data.max_length, model.predictor.spec.vocabulary) == ("box", 2, list("bgr"))
    assert (data.height, data.width) == (32, 192)
    assert config.data.height == 0  # The caller's config is left as it was.
    model.predict([folder / "0.png"])
    model.predict([folder / "1.png"])
    assert capsys.readouterr().err.count("15% margin") == 1


def test_the_demo_runs_with_no_data(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, _ = cli(
        "train", "--config=demo", "--config.data.rendered", 60, "--config.train.steps=2"
    )
    assert status == 0
    *_, scores, pictures = out.splitlines()
    assert "test: 5 examples, sequence accuracy" in scores
    assert pictures == f"Attention pictures: {tmp_path}/runs/demo/attention"


def test_steps_follow_from_the_data_unless_they_are_given(folder, workdir, tmp_path, capsys):
    images = len(prepare(read_spec(workdir).config)["train"])
    config = tiny_config(folder, **{"train.steps": 0, "train.epochs": 1.5})
    assert cond_attention.train(config, tmp_path).config.train.steps == math.ceil(1.5 * images / 16)
    config.train.steps = 12
    cond_attention.train(config, tmp_path)
    assert Workdir(tmp_path).latest.steps()[-1] == 12
    assert "plateau" not in capsys.readouterr().out


@pytest.mark.parametrize(("preset", "warned"), [("", True), (":fast", False)])
def test_the_paper_s_recipe_says_what_to_expect(preset, warned, capsys):
    prepared_task(configured(f"svhn_att2{preset}", {"data.rendered": 12}))
    assert ("under 2% for 6,000 steps" in capsys.readouterr().out) == warned
