"""Times a function that processes images. This module does not import JAX."""

import time
from collections.abc import Callable
from typing import NamedTuple

TURN_SECONDS = 1.5
# A CPU runs these cases only if they are named, because a single step would take minutes.
FOR_ACCELERATORS = ("svhn_train_512", "svhn_train_fast")


class Turn(NamedTuple):
    """The speed of a function during one turn."""

    images_per_second: float
    call_seconds: float
    cpu_seconds_per_image: float  # Summed over this process's threads.


def time_turn(run: Callable[[], int], seconds: float) -> Turn:
    """Calls `run`, which returns a number of images, for this many seconds and at least once."""
    start, cpu_start = time.perf_counter(), time.process_time()
    counts = [run()]
    while (elapsed := time.perf_counter() - start) < seconds:
        counts.append(run())
    cpu_seconds = time.process_time() - cpu_start
    return Turn(sum(counts) / elapsed, elapsed / len(counts), cpu_seconds / sum(counts))


def median_turn(turns: list[Turn]) -> Turn:
    """Returns the turn of median speed, or the faster of the two middle ones."""
    return sorted(turns)[len(turns) // 2]


def compile_seconds(first: Turn, typical: Turn) -> float:
    """Returns how much longer the first call took, which is the time to trace and compile."""
    return max(first.call_seconds - typical.call_seconds, 0)


def format_throughput(throughput: float) -> str:
    return f"{throughput:,.0f}" if throughput >= 100 else f"{throughput:.3g}"
