"""The commands without the modules that Windows lacks. .ci/run checks that the rest resolve."""

import importlib.util
import json
import subprocess
import sys

import pytest
from helpers import ROOT

pytestmark = pytest.mark.slow
ONNX = importlib.util.find_spec("jax2onnx")
PROGRAM = """
import contextlib, io, json, os, sys, warnings
import shutil, subprocess, zoneinfo  # The standard library has its own ways on each system.
for name in "array_record grain tensorflow_datasets fcntl resource pwd grp termios".split():
    sys.modules[name] = None
del os.killpg, os.sched_getaffinity
warnings.filterwarnings("error", category=EncodingWarning, module="cond_attention")
import uvicorn
uvicorn.Server.run = lambda *_: print("It serves.")
from cond_attention import *
from cond_attention.cli import main

for words in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(out := io.StringIO()), contextlib.redirect_stderr(out):
        status = main(words)
    print(json.dumps([status, out.getvalue()]))
"""


def test_models_can_be_used_and_training_points_to_wsl(workdir, folder, tmp_path):
    (tmp_path / "said.json").write_text('[{"image_id": 1, "caption": "a dog"}]')
    (tmp_path / "true.json").write_text('{"annotations": [{"image_id": 1, "caption": "a dog"}]}')
    captioner = ROOT / "tests" / "stored" / "v1" / "conditional_export"
    commands = {
        ("predict", workdir, folder / "1?.png", "--attention=maps"): (0, "19.png"),
        ("predict", captioner, folder / "1.png"): (0, "1.png"),
        ("export", workdir, "out"): (0, "Exported"),
        ("export", "out", "out", "--format=onnx"): (0, "Exported") if ONNX else (2, "[onnx] extra"),
        ("score", "said.json", "true.json"): (0, "ROUGE-L 100.0"),
        ("serve", "out", "--port=0"): (0, "It serves."),
        ("train", "--config=demo"): (2, "use WSL"),
        ("eval", workdir): (2, "use WSL"),
        ("report", workdir): (2, "use WSL"),
        ("data", folder): (2, "use WSL"),
        ("tables", "he_table2"): (2, "use WSL"),
    }
    given = json.dumps([list(map(str, words)) for words in commands])
    command = [sys.executable, "-X", "warn_default_encoding", "-c", PROGRAM, given]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    for line, (status, words) in zip(lines, commands.values(), strict=True):
        found, output = json.loads(line)
        assert (found, words in output) == (status, True), output
