"""`cond-attention benchmark`: times the models on this machine, and prints a Markdown table."""

from argparse import Namespace

import jax

from cond_attention import __version__
from cond_attention.benchmark import timing
from cond_attention.benchmark.workloads import WORKLOADS
from cond_attention.errors import InputError, suggest
from cond_attention.runtime import devices
from cond_attention.runtime.console import say
from cond_attention.runtime.precision import training_precision

_TURNS = 5


def run(args: Namespace) -> None:
    for name in args.cases:
        if name not in WORKLOADS:
            raise InputError(f"There is no case {name!r}; {suggest(name, WORKLOADS)}")
    left_out = () if devices.accelerated() else timing.FOR_ACCELERATORS
    versions = f"cond-attention {__version__}, JAX {jax.__version__}"
    say(f"{devices.describe()}; {training_precision()}; {versions}\n")
    say("| case | images/s | compiling, s |\n| --- | --- | --- |")
    # Each row is printed as soon as it is known, so that a case that runs out of memory loses none.
    for name in args.cases or [name for name in WORKLOADS if name not in left_out]:
        say(_row(name))


def _row(name: str) -> str:
    workload = WORKLOADS[name]()
    first = timing.time_turn(workload.run, 0)
    turns = [timing.time_turn(workload.run, timing.TURN_SECONDS) for _ in range(_TURNS)]
    typical = timing.median_turn(turns)
    throughput = timing.format_throughput(typical.images_per_second)
    return f"| {name} | {throughput} | {timing.compile_seconds(first, typical):.0f} |"
