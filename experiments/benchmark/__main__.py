"""Times this package beside PyTorch, pycocoevalcap and RapidOCR, and checks shared answers.

    python -m experiments.benchmark [--json] [CASE ...]

The status is 1 if any answers differ or a case fails.
"""

import argparse
import importlib.util
import json
import shutil
import sys
import traceback
from typing import Any

from experiments.benchmark.race import Case, alone, race
from experiments.benchmark.report import table

# The largest relative difference that counts as agreement. It is more than rounding, because in a
# deep network rounding flips a few ReLUs and pooling choices, and each changes the gradient.
_FLOAT32, _BFLOAT16 = 3e-2, 2e-1


def _cases(accelerated: bool) -> dict[str, Case]:
    cases = {
        "matmul": Case("ours.matmul", "peers.matmul"),
        "svhn_train": Case("ours.reading", "peers.reading", ("svhn_att2", 32)),
        "svhn_train_512": Case("ours.reading", "peers.reading", ("svhn_att2", 512)),
        "svhn_train_small": Case("ours.reading", "peers.reading", ("svhn_att2:small", 32)),
        "caption_train": Case("ours.captioning", "peers.captioning", (32,)),
        "beam_search": Case("ours.beam_search", "peers.beam_search", (32,)),
        "score": Case("score_case.score", "coco_peer.score", (5000,)),
        "onnx_text": Case("onnx_case.ours", "onnx_case.peer", (64,)),
        "svhn_input": Case("input_case.svhn", arguments=(4096, 512)),
        "coco_input": Case("input_case.coco", "loader_peer.training", (1024, 32)),
        "coco_decode": Case("input_case.coco_decode", "loader_peer.decoding", (1024, 32)),
    }
    if not accelerated:
        del cases["svhn_train_512"]
    return cases


def _lacking(case: Case) -> list[str]:
    needs = {"peers": ["torch"], "loader_peer": ["torch"], "coco_peer": ["pycocoevalcap"]}
    needs["input_case"] = ["tensorflow_datasets", "grain"]
    needs["onnx_case"] = ["jax2onnx", "rapidocr"]
    names = [name for side in case[:2] for name in needs.get(side.partition(".")[0], [])]
    lacking = [name for name in dict.fromkeys(names) if not importlib.util.find_spec(name)]
    return lacking + ["java"] * ("pycocoevalcap" in names and not shutil.which("java"))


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

    machine, accelerated = alone("ours.machine")
    report: dict[str, Any] = {"machine": machine, "cases": {}, "skipped": {}, "bfloat16": {}}
    print(machine, file=sys.stderr)
    if "bfloat16" in args.cases or (accelerated and not args.cases):
        report["bfloat16"] = alone("ours.bfloat16_differences")
    failed = False
    for name, case in _cases(accelerated or bool(args.cases)).items():
        if args.cases and name not in args.cases:
            continue
        if lacking := _lacking(case):
            report["skipped"][name] = f"needs {', '.join(lacking)}"
            continue
        print(f"Timing {name}", file=sys.stderr)
        try:
            report["cases"][name] = race(case, args.turns, seconds=1.5)
        except Exception as error:  # Such as too little memory. The other cases are worth having.
            traceback.print_exc()
            report["skipped"][name], failed = f"failed with {type(error).__name__}", True

    report["matmul"] = report["cases"].pop("matmul", None)
    report["disagree"] = [
        *(name for name, c in report["cases"].items() if not c.get("difference", 0) <= _FLOAT32),
        *(f"bfloat16 {name}" for name, d in report["bfloat16"].items() if not d <= _BFLOAT16),
    ]
    print(json.dumps(report) if args.json else table(report))
    return int(failed or bool(report["disagree"]))


if __name__ == "__main__":
    sys.exit(main())
