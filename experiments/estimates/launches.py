"""Counts the kernel launches and memory traffic of the benchmark's train steps on a GPU.

    python -m experiments.estimates.launches [CASE ...] [--gpu="NVIDIA H200"] [--dump=FOLDER]

The steps are compiled, but not run or autotuned, so no GPU is needed. The script needs the `cuda`
extra with JAX 0.12, whose plugin has descriptions of several GPUs.

A launch is a kernel, a library call or a copy. It counts once for each iteration of the loops
around it, and only the longest branch of a conditional counts. Traffic is the size of the launches'
operands and results, leaving out matrix multiplications and convolutions. Where an array is sliced
or updated in place, only the part that is touched counts.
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

# The arguments of `paper_step`: the config, the batch size, and whether the encoder is frozen.
_CASES = {
    "svhn_train": ("svhn_att2", 32, False),
    "svhn_train_512": ("svhn_att2", 512, False),
    "caption_train": ("coco_cond", 32, True),
}
_NO_LAUNCH_OPCODES = {
    "parameter",
    "constant",
    "tuple",
    "get-tuple-element",
    "bitcast",
    "partition-id",
}
_INSTRUCTION = re.compile(r"^ +(?:ROOT )?%(\S+) = (.*?) ([a-z-]+)\((.*?)\)(.*)$", re.MULTILINE)


class Instruction(NamedTuple):
    """The parts of one line of HLO text."""

    shape: str
    opcode: str
    operands: str
    attributes: str

    def bytes(self) -> int:
        """Returns the size of the instruction's result."""
        arrays = re.findall(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]", self.shape)
        total_bits = sum(
            int(bits or 8) * math.prod(map(int, re.findall(r"\d+", dimensions)))
            for bits, dimensions in arrays
        )
        return total_bits // 8

    def called(self, attribute: str) -> list[str]:
        """Returns the names of the computations in the attributes that match a pattern."""
        values = " ".join(re.findall(rf"{attribute}=(\{{.*?\}}|\S+)", self.attributes))
        return re.findall(r"%([\w.-]+)", values)


Program = dict[str, dict[str, Instruction]]  # Indexed by computation name, then instruction name.


def parse(text: str) -> Program:
    """Parses a compiled program's HLO text. The entry computation gets the name "ENTRY"."""
    bodies = re.findall(r"^(ENTRY )?%(\S+) \(.*?\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL)
    return {
        entry.strip() or name: {n: Instruction(*parts) for n, *parts in _INSTRUCTION.findall(body)}
        for entry, name, body in bodies
    }


def launches(program: Program, name: str = "ENTRY") -> Iterator[tuple[str, int]]:
    """Yields the name of each launch in a computation, and its memory traffic in bytes."""
    for key, op in program[name].items():
        if op.opcode == "while":
            [iterations] = re.findall(r'known_trip_count":\{"n":"(\d+)"', op.attributes)
            yield from list(launches(program, *op.called("body"))) * int(iterations)
        elif op.opcode == "conditional":
            yield from max(
                (list(launches(program, b)) for b in op.called("_computations?")), key=len
            )
        elif op.opcode == "call":
            yield from launches(program, *op.called("to_apply"))
        elif op.opcode not in _NO_LAUNCH_OPCODES and not op.opcode.endswith("-done"):
            is_matmul_or_conv = op.opcode == "custom-call" or "gemm" in key
            yield key, 0 if is_matmul_or_conv else _traffic(program, program[name], op)


def _traffic(program: Program, computation: dict[str, Instruction], op: Instruction) -> int:
    """Returns the bytes that `op`, an instruction of `computation`, reads and writes."""
    total = op.bytes()
    if not op.opcode.endswith("-start"):  # The shape of a "-start" already includes its operands.
        total += sum(computation[name].bytes() for name in re.findall(r"%([\w.-]+)", op.operands))
    for fused in (program[name] for name in op.called("calls")):
        for part in fused.values():
            operands = [fused[name] for name in re.findall(r"%([\w.-]+)", part.operands)]
            if part.opcode == "dynamic-slice":
                total -= operands[0].bytes() - part.bytes()
            elif part.opcode == "dynamic-update-slice":
                total -= 2 * part.bytes() - operands[1].bytes()
    return max(total, 0)


def _gpu_description(gpu: str) -> str:
    """Returns XLA's description of a GPU, which it finds in the CUDA plugin's binary.

    The descriptions are compiled into the plugin as C strings, and no API returns them.
    """
    plugin = importlib.resources.files("jax_plugins.xla_cuda12") / "xla_cuda_plugin.so"
    content = plugin.read_bytes()
    position = content.index(f'device_description_str: "{gpu}'.encode())
    return content[content.rindex(0, 0, position) + 1 : content.index(0, position)].decode()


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
        "", "cuda", target_config=_gpu_description(args.gpu), topology="1x1x1"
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
        commonest = ", ".join(f"{kind} {n // step.steps}" for kind, n in kinds.most_common(4))
        count = len(names) / step.steps
        total = sum(traffic) / step.steps
        print(f"| {name} | {count:,.0f} | {total / 1e9:.1f} | {commonest} |")


if __name__ == "__main__":
    main()
