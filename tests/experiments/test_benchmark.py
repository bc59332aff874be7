"""The PyTorch peers as an independent check of the models. Nothing here is timed."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT

from cond_attention.benchmark import timing, workloads
from experiments.benchmark import ours, report
from experiments.benchmark.side import worst_difference
from experiments.estimates import launches


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "workload", "arguments"),
    [
        ("reading", "reader_training", ("svhn_att2:small", 4)),
        ("reading", "reader_tuning", (4,)),
        ("captioning", "captioner_training", (2,)),
        ("search", "beam_search", (2,)),
    ],
)
def test_pytorch_gives_our_answers(kind, workload, arguments):
    pytest.importorskip("torch", reason="needs the benchmark extra")
    from experiments.benchmark import peers

    side = getattr(ours, kind)(getattr(workloads, workload)(*arguments))
    peer = getattr(peers, kind)(side.given)
    actual, expected = side.answers(), peer.answers()
    if workload == "reader_tuning":
        # The trained CNN's gradient rests on few units, so one ReLU that rounding flips moves it.
        assert worst_difference(actual, expected) < 3e-2
        actual, expected = (
            {name: array for name, array in answers.items() if "/encoder/" not in name}
            for answers in (actual, expected)
        )
    assert worst_difference(actual, expected) < 1e-3
    assert peer.flops() > 0


def test_a_wrong_small_gradient_is_a_difference():
    right = {"gradient/a": np.ones(4), "gradient/b": np.full(4, 0.1), "gradient/c": np.zeros(4)}
    assert worst_difference(right | {"gradient/c": np.full(4, 1e-7)}, right) < 1e-4
    assert worst_difference(right | {"gradient/b": np.full(4, 0.2)}, right) == pytest.approx(1)


@pytest.mark.slow
def test_the_command_prints_json_alone():
    command = [sys.executable, "-m", "experiments.benchmark", "--json", "--turns=1", "svhn_input"]
    result = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert result["cases"]["svhn_input"].keys() >= {"ours", "peer", "ratio"}
    assert "| svhn_input |" in report.table(result)


def test_the_package_s_command_prints_a_row_for_each_case_of_a_cpu(cli, monkeypatch):
    workload = workloads.Workload(None, None, None, lambda: 32)
    for name in workloads.WORKLOADS:
        monkeypatch.setitem(workloads.WORKLOADS, name, lambda: workload)
    monkeypatch.setattr(timing.time, "perf_counter", itertools.count(step=2).__next__)
    status, out, _ = cli("benchmark")
    assert (status, out.count(" | 16 | 0 |"), "svhn_train_512" in out) == (0, 6, False)
    assert cli("benchmark", "svhn_train_512")[1].endswith("| svhn_train_512 | 16 | 0 |\n")
    status, _, err = cli("benchmark", "svhn_trian")
    assert (status, "did you mean 'svhn_train'" in err) == (2, True)


@pytest.mark.slow
def test_the_model_cases_need_neither_tfds_nor_grain():
    program = "import sys, experiments.benchmark.ours; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert not {"grain", "tensorflow_datasets", "torch"} & set(modules)


def test_launches_are_counted_for_each_turn_of_a_loop():
    text = """
%store (a: f32[9,4], b: f32[1,4]) -> f32[9,4] {
  %a = f32[9,4]{1,0} parameter(0)
  %b = f32[1,4]{1,0} parameter(1)
  ROOT %c = f32[9,4]{1,0} dynamic-update-slice(%a, %b)
}
%turn (all: f32[9,4]) -> f32[9,4] {
  %all = f32[9,4]{1,0} parameter(0)
  %row = f32[1,4]{1,0} custom-call(%all), custom_call_target="product"
  ROOT %put = f32[9,4]{1,0} fusion(%all, %row), kind=kLoop, calls=%store
}
ENTRY %main (x: bf16[9,4]) -> f32[9,4] {
  %x = bf16[9,4]{1,0} parameter(0)
  %y = f32[9,4]{1,0} copy(%x)
  ROOT %z = f32[9,4]{1,0} while(%y), body=%turn, backend_config={"known_trip_count":{"n":"3"}}
}"""
    found = list(launches.launches(launches.parse(text)))
    assert found == [("y", 36 * 6), *[("row", 0), ("put", 2 * 16)] * 3]
