"""Runs the two sides of a case in turns.

Each has its own process, so that neither's threads disturb the other, and each has its own peak
memory.
"""

import contextlib
import importlib
import multiprocessing
import os
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

from cond_attention.runtime.process import keep_freed_memory
from experiments.benchmark.side import Side, worst_difference

_work: Side  # In a side's process.


class Case(NamedTuple):
    ours: str  # A function of this package, as "module.function".
    peer: str = ""
    arguments: tuple[Any, ...] = ()


def _call(function: str, *arguments: Any) -> Any:
    keep_freed_memory()  # As the commands do; the peer gets it too.
    os.dup2(2, 1)  # Standard output is the report's alone.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The sides share a GPU.
    module, name = f"{__package__}.{function}".rsplit(".", 1)
    return getattr(importlib.import_module(module), name)(*arguments)


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))  # Inherits no memory.


def alone(function: str) -> Any:
    """Keeps JAX out of this process, where it would hold the accelerator."""
    with _process() as process:
        return process.submit(_call, function).result()


def _start(function: str, *arguments: Any) -> Any:
    global _work
    _work = _call(function, *arguments)
    return _work.given


def _turn(seconds: float) -> dict[str, tuple[float, float]]:
    """For each way, the rate and the seconds of one call."""
    results = {}
    for name, run in _work.runs.items():
        start, counts = time.perf_counter(), [run()]
        while (elapsed := time.perf_counter() - start) < seconds:
            counts.append(run())
        results[name] = sum(counts) / elapsed, elapsed / len(counts)
    return results


def _finish() -> tuple[float, float, Any]:
    unit = 1 if sys.platform == "darwin" else 1024
    peak = _work.device_memory() or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return peak / 1e9, _work.flops(), _work.answers()


def race(case: Case, turns: int, seconds: float) -> dict[str, Any]:
    """Rates are medians over the turns. A side with several ways counts with its fastest."""
    with contextlib.ExitStack() as stack:
        sides, arguments = {}, case.arguments
        for side, function in [("ours", case.ours), ("peer", case.peer)][: 1 + bool(case.peer)]:
            sides[side] = stack.enter_context(_process())
            arguments = (sides[side].submit(_start, function, *arguments).result(),)
        first, *timed = (
            {side: pool.submit(_turn, limit).result() for side, pool in sides.items()}
            for limit in [0, *[seconds] * turns]
        )
        ends = {side: pool.submit(_finish).result() for side, pool in sides.items()}

    result: dict[str, Any] = {"peer": None, "ratio": None}
    result |= {"ways": {}, "compile_seconds": {}, "peak_gb": {s: ends[s][0] for s in sides}}
    for side in sides:
        ways = {
            way: [statistics.median(turn[side][way][i] for turn in timed) for i in (0, 1)]
            for way in first[side]
        }
        best = max(ways, key=ways.__getitem__)
        result[side] = ways[best][0]
        result["ways"] |= {way: rate for way, (rate, _) in ways.items()}
        result["compile_seconds"][side] = max(first[side][best][1] - ways[best][1], 0)
    if case.peer:
        result["ratio"] = result["ours"] / result["peer"]
        result["flops_per_image"] = ends["peer"][1]
    if case.peer and ends["ours"][2]:  # Two different models have no answers to share.
        result["difference"] = worst_difference(ends["ours"][2], ends["peer"][2])
    return result
