"""Compiles the benchmark's train steps for a GPU that need not be there, and counts their work.

    python -m experiments.estimates.launches [CASE ...] [--gpu="NVIDIA H200"] [--dump=FOLDER]

It needs the `cuda` extra with JAX 0.12, whose plugin describes several GPUs. Nothing is run or
tuned. A launch is a kernel, a library call or a copy, once for each turn of its loops; of a
conditional's branches the longer counts. Traffic is their operands and results, without the matrix
products and convolutions, and only the touched part of what is sliced or updated in place.
"""

import argparse
import collections
import importlib.resources
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import jax
from jax.experimental import topologies

from cond_attention.runtime import devices
from experiments.estimates.paper_step import paper_step

_CASES = {
    "svhn_train": ("svhn_att2", 32, False),
    "svhn_train_512": ("svhn_att2", 512, False),
    "caption_train": ("coco_cond", 32, True),
}
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "partition-id"}
_INSTRUCTION = re.compile(r"^ +(?:ROOT )?%(\S+) = (.*?) ([a-z-]+)\((.*?)\)(.*)$", re.MULTILINE)


class Instruction(NamedTuple):
    shape: str
    kind: str
    operands: str
    rest: str

    def bytes(self) -> int:
        arrays = re.findall(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]", self.shape)
        return sum(int(b or 8) * math.prod(map(int, re.findall(r"\d+", d))) for b, d in arrays) // 8

    def called(self, attribute: str) -> list[str]:
        found = " ".join(re.findall(rf"{attribute}=(\{{.*?\}}|\S+)", self.rest))
        return re.findall(r"%([\w.-]+)", found)


Program = dict[str, dict[str, Instruction]]  # By the names of computations and of instructions.


def parse(text: str) -> Program:
    bodies = re.findall(r"^(ENTRY )?%(\S+) \(.*?\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL)
    return {
        entry.strip() or name: {n: Instruction(*parts) for n, *parts in _INSTRUCTION.findall(body)}
        for entry, name, body in bodies
    }


def launches(program: Program, name: str = "ENTRY") -> Iterator[tuple[str, int]]:
    """The name of each launch, and its bytes of traffic."""
    for key, op in program[name].items():
        if op.kind == "while":
            [turns] = re.findall(r'known_trip_count":\{"n":"(\d+)"', op.rest)
            yield from list(launches(program, *op.called("body"))) * int(turns)
        elif op.kind == "conditional":
            yield from max(
                (list(launches(program, b)) for b in op.called("_computations?")), key=len
            )
        elif op.kind == "call":
            yield from launches(program, *op.called("to_apply"))
        elif op.kind not in _FREE and not op.kind.endswith("-done"):
            product = op.kind == "custom-call" or "gemm" in key
            yield key, 0 if product else _traffic(program, program[name], op)


def _traffic(program: Program, around: dict[str, Instruction], op: Instruction) -> int:
    total = op.bytes()
    if not op.kind.endswith("-start"):  # Whose shape has its operands in it.
        total += sum(around[name].bytes() for name in re.findall(r"%([\w.-]+)", op.operands))
    for inside in (program[name] for name in op.called("calls")):
        for part in inside.values():
            operands = [inside[name] for name in re.findall(r"%([\w.-]+)", part.operands)]
            if part.kind == "dynamic-slice":
                total -= operands[0].bytes() - part.bytes()
            elif part.kind == "dynamic-update-slice":
                total -= 2 * part.bytes() - operands[1].bytes()
    return max(total, 0)


def _description(gpu: str) -> str:
    """XLA's texts are compiled into the plugin, which has no call to get them."""
    plugin = importlib.resources.files("jax_plugins.xla_cuda12") / "xla_cuda_plugin.so"
    content = plugin.read_bytes()
    place = content.index(f'device_description_str: "{gpu}'.encode())
    return content[content.rindex(0, 0, place) + 1 : content.index(0, place)].decode()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m experiments.estimates.launches", description=__doc__
    )
    parser.add_argument("--gpu", default="NVIDIA H200")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(_CASES))
    parser.add_argument("--dump", type=Path, metavar="FOLDER", help="keep the programs here")
    args = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    gpu = topologies.get_topology_desc(
        "", "cuda", target_config=_description(args.gpu), topology="1x1x1"
    )
    print("| case | launches a step | traffic, GB | commonest |\n|---|---|---|---|")
    for name in args.cases or _CASES:
        with (
            mock.patch.object(jax, "devices", lambda: gpu.devices),
            mock.patch.object(devices, "accelerated", lambda: True),
        ):
            step = paper_step(*_CASES[name])
        text = step.lowered.compile().as_text()
        if args.dump:
            (args.dump / f"{name}.hlo").write_text(text)
        names, traffic = zip(*launches(parse(text)), strict=True)
        kinds = collections.Counter(re.sub(r"_fusion|\.\d+", "", key) for key in names)
        words_by_frequency = ", ".join(
            f"{kind} {n // step.steps}" for kind, n in kinds.most_common(4)
        )
        count, total = len(names) / step.steps, sum(traffic) / step.steps
        print(f"| {name} | {count:,.0f} | {total / 1e9:.1f} | {words_by_frequency} |")


if __name__ == "__main__":
    main()
