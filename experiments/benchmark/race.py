"""Times the two sides of a case, which take turns.

Each side runs in its own process, so that its threads do not disturb the other side and its peak
memory can be measured separately.
"""

import contextlib
import importlib
import multiprocessing
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

from cond_attention.benchmark.timing import Turn, compile_seconds, median_turn, time_turn
from cond_attention.runtime.process import dispatch_from_main_thread, keep_freed_memory
from experiments.benchmark.side import FLOAT32, Answers, Side, worst_difference

_side: Side  # Set by `_start`, in the process that runs this side.


class Case(NamedTuple):
    """The functions that build a case's sides, each named as "module.function" in this package."""

    ours: str
    peer: str = ""  # Empty if the case has no peer. The function takes our side's `given`.
    arguments: tuple[Any, ...] = ()  # The arguments of `ours`.


class _Summary(NamedTuple):
    """What a side reports after it has been timed."""

    peak_gb: float
    flops_per_image: float
    answers: Answers


def _call(function: str, *arguments: Any) -> Any:
    """Sets up a child process, and calls the function that is named as "module.function"."""
    keeps_memory = keep_freed_memory()  # Our commands use this setting, so the peer gets it too.
    os.dup2(2, 1)  # Send all output to stderr, so that stdout has only the report.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The sides share a GPU.
    module, name = f"{__package__}.{function}".rsplit(".", 1)
    target = getattr(importlib.import_module(module), name)
    if keeps_memory and "jax" in sys.modules:
        dispatch_from_main_thread()
    return target(*arguments)


def _new_process() -> ProcessPoolExecutor:
    """Returns a pool of one process, which inherits none of this process's memory."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))


def call_in_subprocess(function: str) -> Any:
    """Calls the named function in a new process, and returns its result.

    This keeps JAX out of the main process, where it would hold on to the accelerator.
    """
    with _new_process() as process:
        return process.submit(_call, function).result()


def _start(function: str, *arguments: Any) -> Any:
    """Builds this process's side, and returns what that side passes to the peer."""
    global _side
    _side = _call(function, *arguments)
    return _side.given


def _time_turn(seconds: float) -> dict[str, Turn]:
    """Times each variant of this process's side for `seconds`."""
    return {variant: time_turn(run, seconds) for variant, run in _side.runs.items()}


def _finish() -> _Summary:
    unit = 1 if sys.platform == "darwin" else 1024  # ru_maxrss is in bytes on macOS, else in KiB.
    peak = _side.device_memory() or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return _Summary(peak / 1e9, _side.flops(), _side.answers())


def race(case: Case, turns: int, seconds: float) -> dict[str, Any]:
    """Times a case for `turns` turns of `seconds`, and returns its entry in the report.

    Throughputs are medians over the turns. A side with several variants counts with its fastest.
    """
    functions = {"ours": case.ours}
    if case.peer:
        functions["peer"] = case.peer
    with contextlib.ExitStack() as stack:
        pools = {}
        arguments = case.arguments
        for side, function in functions.items():
            pools[side] = stack.enter_context(_new_process())
            given = pools[side].submit(_start, function, *arguments).result()
            arguments = (given,)
        # The warm-up turn is a single call of each variant, which includes any compilation.
        warm_up, *timed = (
            {side: pool.submit(_time_turn, limit).result() for side, pool in pools.items()}
            for limit in [0, *[seconds] * turns]
        )
        summaries = {side: pool.submit(_finish).result() for side, pool in pools.items()}

    result: dict[str, Any] = {"peer": None, "ratio": None, "ways": {}, "compile_seconds": {}}
    result["peak_gb"] = {side: summary.peak_gb for side, summary in summaries.items()}
    result["cpu_seconds"] = {}
    for side in pools:
        medians = {
            variant: median_turn([turn[side][variant] for turn in timed])
            for variant in warm_up[side]
        }
        fastest = max(medians, key=medians.__getitem__)
        result[side] = medians[fastest].images_per_second
        result["cpu_seconds"][side] = medians[fastest].cpu_seconds_per_image
        result["ways"] |= {variant: turn.images_per_second for variant, turn in medians.items()}
        result["compile_seconds"][side] = compile_seconds(warm_up[side][fastest], medians[fastest])
    if case.peer:
        ours, peer = summaries["ours"], summaries["peer"]
        result["ratio"] = result["ours"] / result["peer"]
        in_float32 = [rate for way, rate in result["ways"].items() if way.endswith(FLOAT32)]
        result["float32_ratio"] = result["ours"] / max(in_float32) if in_float32 else None
        result["flops_per_image"] = peer.flops_per_image
        if ours.answers:  # A case that times two different models has no outputs to compare.
            result["difference"] = worst_difference(ours.answers, peer.answers)
    return result
