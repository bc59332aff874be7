"""Two real processes on loopback, with one device each, against one process with two."""

import json
import shutil
import signal
import time

import numpy as np
import pytest
from helpers import assert_same_end, log_rows, tiny_flags

from cond_attention.storage.trees import nest
from cond_attention.storage.workdir import Workdir
from experiments.checks import kills


@pytest.fixture
def start(tmp_path):
    started = []

    def start(commands, devices=1, **environment):
        places = {"LOGS": str(tmp_path), "TFDS_DATA_DIR": str(tmp_path / "data")}
        jobs = kills.start(commands, places | {"JAX_NUM_CPU_DEVICES": str(devices)} | environment)
        started.extend(jobs)
        return jobs

    yield start
    for job in started:
        job.kill()


def finish(jobs, *statuses):
    ended, logs = [job.wait(300) for job in jobs], [job.log.read_text() for job in jobs]
    assert ended == list(statuses or [0] * len(jobs)), "\n".join(logs)
    return logs


def wait_for_checkpoint(jobs, run):
    while not Workdir(run).latest.steps():
        assert jobs[0].poll() is None, jobs[0].log.read_text()
        time.sleep(0.005)


def scores(run):
    return json.loads((run / "scores.json").read_text())


@pytest.mark.parametrize(
    ("number", "parallelism"), [(signal.SIGTERM, "pmap"), (signal.SIGKILL, "shard_map")]
)
def test_a_reader_survives_the_end_of_one_host(
    start, folder, workdir, tmp_path, number, parallelism
):
    run = tmp_path / "run"
    command = ["train", *tiny_flags(folder, parallelism=parallelism), f"--workdir={run}"]
    commands = [command, [*command, "--config.data.path=/only/the/first/host/has/it"]]
    jobs = start(commands)
    wait_for_checkpoint(jobs, run)
    jobs[1].send_signal(number)
    assert all(job.wait(300) for job in jobs)
    step = Workdir(run).latest.steps()[-1]
    assert step < 200
    assert (f"Saved step {step}" in jobs[0].log.read_text()) == (number == signal.SIGTERM)

    first, second = finish(start(commands))
    assert f"Resuming from step {step}" in first
    assert "process 1 of 2" in second
    assert "validation" not in second
    assert_same_end(run, workdir)
    assert scores(run) == scores(workdir)


def test_a_staged_captioner_reaches_one_process_s_weights_and_scores(start, tmp_path):
    two, one = tmp_path / "two", tmp_path / "one"
    train = ["train", *kills.FLAGS, "--config.train.steps=40"]
    finish(start([[*train, f"--workdir={two}"]] * 2))
    finish(start([[*train, f"--workdir={one}"]], devices=2, TFDS_DATA_DIR=str(tmp_path / "own")))
    assert_same_end(two, one)
    assert scores(two) == scores(one)

    logs = finish(start([["eval", two, "--json", f"--results={two}/found.json"]] * 2))
    assert ['"examples": 69' in log for log in logs] == [True, False]
    found = json.loads((two / "found.json").read_text())
    assert len({row["image_id"] for row in found}) == len(found) == 69

    best = Workdir(one).best.newest()
    best.arrays["variables/params/decoder/classifier/bias"] = np.zeros(16, np.float32)
    Workdir(one).best.save(best.step, nest(best.arrays), **best.info)
    for log in finish(start([["eval", two], ["eval", one]]), 2, 2):
        assert "different weights" in log


def test_hosts_that_resume_keep_a_best_checkpoint_that_they_do_not_beat(
    start, workdir, folder, tmp_path
):
    run = Workdir(shutil.copytree(workdir, tmp_path / "run"))
    step, arrays, info = run.best.newest()
    run.best.save(step, arrays, **info | {"score": 2.0})
    command = ["train", *tiny_flags(folder, **{"train.steps": 201}), f"--workdir={run.path}"]
    finish(start([command] * 2))
    assert (run.best.steps()[-1], run.latest.steps()[-1]) == (step, 201)


def test_a_run_moves_between_8_devices_1_and_2_hosts(start, folder, tmp_path):
    changes = {"model.decoder_dropout": 0, "optimizer.schedule": "constant", "train.log_every": 1}
    train = ["train", *tiny_flags(folder, **changes, **{"optimizer.learning_rate": 1e-3})]
    finish(start([[*train, f"--workdir={tmp_path}/still", "--config.train.steps=10"]]))
    for leg, (hosts, devices) in enumerate([(1, 1), (1, 8), (1, 1), (2, 1), (1, 1)], 1):
        command = [*train, f"--workdir={tmp_path}/moved", f"--config.train.steps={2 * leg}"]
        finish(start([command] * hosts, devices))
    moved, still = (
        [row["loss"] for row in log_rows(tmp_path / run) if "loss" in row]
        for run in ("moved", "still")
    )
    np.testing.assert_allclose(moved, still, rtol=1e-3)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--workdir={}/other", "is not process 0's"),
        ("--config.seed=1", "The hosts differ in seed"),
        ("--config.train.batch_size=3", "cannot share evenly"),
    ],
)
def test_a_mistake_on_one_host_is_an_error_on_both(start, folder, tmp_path, flag, message):
    command = ["train", *tiny_flags(folder), f"--workdir={tmp_path}/run"]
    for log in finish(start([command, [*command, flag.format(tmp_path)]]), 2, 2):
        assert message in log
        assert "Traceback" not in log


@pytest.mark.parametrize(
    "flags",
    [
        ["--num-processes=2"],
        ["--coordinator=127.0.0.1:1", "--num-processes=2", "--process-id=2"],
        ["--coordinator=127.0.0.1", "--num-processes=2", "--process-id=0"],
    ],
)
def test_bad_cluster_flags_are_refused(cli, flags):
    status, _, err = cli("train", "--config=demo", *flags)
    assert (status, err.count("\n")) == (2, 1)
