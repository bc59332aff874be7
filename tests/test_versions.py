"""A short path through the product, which `make test-versions` takes with other libraries."""

import importlib.metadata
import json
import signal
import subprocess
import time

import pytest
import requests
from helpers import COMMAND, ROOT, serving, tiny_flags

from cond_attention.storage.workdir import Workdir
from experiments.checks import kills

pytestmark = pytest.mark.slow
WORD = ROOT / "docs" / "word.png"


def test_two_hosts_train_and_stop_and_one_resumes_exports_and_predicts(folder, tmp_path, cli):
    run = tmp_path / "run"
    command = ["train", *tiny_flags(folder), f"--workdir={run}"]
    jobs = kills.start([command] * 2, {"LOGS": str(tmp_path), "JAX_NUM_CPU_DEVICES": "1"})
    try:
        while not Workdir(run).latest.steps():
            assert jobs[0].poll() is None, jobs[0].log.read_text()
            time.sleep(0.005)
        jobs[1].send_signal(signal.SIGTERM)
        assert [job.wait(120) for job in jobs] == [128 + signal.SIGTERM] * 2
    finally:
        for job in jobs:
            job.kill()
    assert "run the same command to resume" in jobs[0].log.read_text()
    assert cli(*command)[0] == 0
    assert json.loads((run / "scores.json").read_text())["sequence_accuracy"] > 0.9
    assert cli("export", run, tmp_path / "out")[0] == 0
    file, label = (folder / "labels.csv").read_text().splitlines()[1].split(",")
    status, out, _ = cli("predict", tmp_path / "out", folder / file, f"--attention={tmp_path}")
    assert (status, out.split("\t")[1]) == (0, label)


def test_the_server_reads_a_word_and_refuses_a_broken_form():
    with serving("text") as url:
        good = requests.post(f"{url}predict", files={"image": WORD.read_bytes()}, timeout=60)
        form = {"Content-Type": "multipart/form-data; boundary=x"}
        bad = requests.post(f"{url}predict", b"no form", headers=form, timeout=60)
    assert (good.json()["text"], bad.status_code, "error" in bad.json()) == ("HOTEL", 400, True)


def test_the_hub_s_command_that_the_docs_name_is_installed():
    assert importlib.metadata.entry_points(group="console_scripts", name="hf")


def test_an_onnx_export_reads_a_word(tmp_path, monkeypatch):
    pytest.importorskip("jax2onnx", reason="needs the onnx extra")
    import numpy
    import onnxruntime
    from PIL import Image

    # In its own process, standard error holds what a user sees, native libraries' logs included.
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)  # Importing JAX has set it here.
    command = [*COMMAND, "export", "text", tmp_path, "--format=onnx"]
    export = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    assert (export.returncode, export.stderr) == (0, "")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    [tokens] = session.run(["tokens"], {"image": numpy.asarray(Image.open(WORD).convert("RGB"))})
    assert "".join(tokens) == "HOTEL"
    assert "Kevin Atkinson" in session.get_modelmeta().custom_metadata_map["terms"]
    assert str(ROOT).encode() not in (tmp_path / "model.onnx").read_bytes()
