"""Times this package beside PyTorch, pycocoevalcap and RapidOCR, and compares their outputs.

    python -m experiments.benchmark [--json] [CASE ...]

The exit status is 1 if any outputs differ or a case fails.
"""

import argparse
import importlib.util
import json
import shutil
import sys
import traceback
from typing import Any

from cond_attention.benchmark.timing import FOR_ACCELERATORS, TURN_SECONDS
from experiments.benchmark.race import Case, call_in_subprocess, race
from experiments.benchmark.report import table

# The largest relative differences that count as agreement. They are well above rounding error,
# because in a deep network rounding flips a few ReLUs and pooling choices, and each flip changes
# the gradient.
_FLOAT32_TOLERANCE = 3e-2
_BFLOAT16_TOLERANCE = 2e-1
# For each of the package's workloads: the peer's module, and the function that builds either side.
_MODEL_CASES = {
    "svhn_train": ("peers", "reading"),
    "svhn_train_512": ("peers", "reading"),
    "svhn_train_fast": ("peers", "reading"),
    "svhn_train_small": ("peers", "reading"),
    "reader_tune": ("peers", "reading"),
    "caption_train": ("peers", "captioning"),
    "beam_search": ("peers", "search"),
    "siglip_encode": ("siglip_peer", "encoding"),
}


def _cases(accelerated: bool) -> dict[str, Case]:
    cases = {
        "matmul": Case("ours.matmul", "peers.matmul"),
        **{
            name: Case("ours.side", f"{module}.{kind}", (kind, name))
            for name, (module, kind) in _MODEL_CASES.items()
        },
        "score": Case("score_case.score", "coco_peer.score", (5000,)),
        "onnx_text": Case("onnx_case.ours", "onnx_case.peer", (64,)),
        "receipt": Case("receipt_case.ours", "receipt_case.peer"),
        "svhn_input": Case("input_case.svhn", arguments=(4096, 512)),
        "coco_input": Case("input_case.coco", "loader_peer.training", (1024, 32)),
        "coco_decode": Case("input_case.coco_decode", "loader_peer.decoding", (1024, 32)),
    }
    left_out = () if accelerated else FOR_ACCELERATORS
    return {name: case for name, case in cases.items() if name not in left_out}


def _missing_requirements(case: Case) -> list[str]:
    """Returns the packages and programs that the case needs and that are not installed."""
    packages_by_module = {
        "peers": ["torch"],
        "siglip_peer": ["torch", "transformers"],
        "loader_peer": ["torch"],
        "coco_peer": ["pycocoevalcap"],
        "input_case": ["tensorflow_datasets", "grain"],
        "onnx_case": ["jax2onnx", "rapidocr"],
        "receipt_case": ["rapidocr", "onnxruntime"],
    }
    modules = [function.partition(".")[0] for function in (case.ours, case.peer)]
    packages = [name for module in modules for name in packages_by_module.get(module, [])]
    missing = [name for name in dict.fromkeys(packages) if not importlib.util.find_spec(name)]
    if "pycocoevalcap" in packages and not shutil.which("java"):
        missing.append("java")
    return missing


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmark", description=__doc__)
    names = [*_cases(accelerated=True), "bfloat16"]
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(names))
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--turns", type=int, default=5, help="timed turns for each side")
    args = parser.parse_args()
    if unknown := [name for name in args.cases if name not in names]:
        parser.error(f"there is no case {unknown[0]!r}; choose from {', '.join(names)}")
    if args.turns < 1:
        parser.error("--turns must be above 0")

    machine, accelerated = call_in_subprocess("ours.machine")
    report: dict[str, Any] = {"machine": machine, "cases": {}, "skipped": {}, "bfloat16": {}}
    print(machine, file=sys.stderr)
    if "bfloat16" in args.cases or not args.cases:
        report["bfloat16"] = call_in_subprocess("ours.bfloat16_differences")
    failed = False
    for name, case in _cases(accelerated or bool(args.cases)).items():
        if args.cases and name not in args.cases:
            continue
        if missing := _missing_requirements(case):
            report["skipped"][name] = f"needs {', '.join(missing)}"
            continue
        print(f"Timing {name}", file=sys.stderr)
        try:
            report["cases"][name] = race(case, args.turns, TURN_SECONDS)
        except Exception as error:  # A case may run out of memory, for example. Run the others.
            traceback.print_exc()
            report["skipped"][name] = f"failed with {type(error).__name__}"
            failed = True

    report["matmul"] = report["cases"].pop("matmul", None)
    # The comparisons are negated so that a NaN counts as a disagreement.
    report["disagree"] = [
        *(
            name
            for name, result in report["cases"].items()
            if not result.get("difference", 0) <= _FLOAT32_TOLERANCE
        ),
        *(
            f"bfloat16 {name}"
            for name, difference in report["bfloat16"].items()
            if not difference <= _BFLOAT16_TOLERANCE
        ),
    ]
    print(json.dumps(report) if args.json else table(report))
    return int(failed or bool(report["disagree"]))


if __name__ == "__main__":
    sys.exit(main())
