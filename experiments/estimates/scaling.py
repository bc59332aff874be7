"""Estimates the cost of a train step at the paper's size on 8 and 64 chips.

    python -m experiments.estimates.scaling [--tflops=100] [--link=50]

The figures come from XLA's analysis of one replica's step, and nothing is run. docs/scaling.md says
what they leave out.
"""

import argparse
from typing import Any
from unittest import mock

import jax

from experiments.estimates.paper_step import paper_step

_SCAN: Any = jax.lax.scan


def _unrolled_scan(*args: Any, **options: Any) -> Any:
    """Runs `jax.lax.scan` fully unrolled, because XLA's analysis counts a loop's body only once."""
    return _SCAN(*args, **options | {"unroll": True})


def analyse(name: str, batch_size: int) -> tuple[float, int, int]:
    """Returns a step's FLOPs, memory in bytes and gradient size in bytes, for one chip's batch."""
    with (
        mock.patch("jax.lax.scan", _unrolled_scan),
        mock.patch("cond_attention.runtime.devices.accelerated", lambda: True),
        mock.patch("experiments.estimates.paper_step.steps_per_call", lambda _: 1),
    ):
        lowered, _, params = paper_step(name, batch_size)
    memory = lowered.compile().memory_analysis()
    return (
        lowered.cost_analysis()["flops"],
        memory.argument_size_in_bytes + memory.temp_size_in_bytes,
        4 * sum(x.size for x in jax.tree.leaves(params)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tflops", type=float, default=100, help="a chip's sustained TFLOP/s")
    parser.add_argument("--link", type=float, default=50, help="GB/s that a chip can send")
    args = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    print(
        "| config | chips | batch | TFLOP a chip | GB a chip | MB sent by a chip "
        "| compute + traffic, ms | images/s |\n" + "| --- " * 8 + "|"
    )
    for name, size in (("svhn_att2", 64), ("coco_cond", 16)):
        flops, memory, gradient = analyse(name, size)
        for chips in (8, 64):
            sent = 2 * (chips - 1) / chips * gradient  # Each chip sends this in a ring all-reduce.
            compute = flops / args.tflops / 1e12
            traffic = sent / args.link / 1e9
            print(
                f"| `{name}` | {chips} | {chips * size} | {flops / 1e12:.1f} | {memory / 1e9:.1f} "
                f"| {sent / 1e6:.0f} | {compute * 1e3:.0f} + {traffic * 1e3:.0f} "
                f"| {round(chips * size / (compute + traffic), -2):,.0f} |"
            )


if __name__ == "__main__":
    main()
