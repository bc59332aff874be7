"""Runs jobs on every core, in worker processes.

Threads would not help, because with small images most of the time is spent in Python code. loky's
workers start as fresh interpreters, which is safe alongside JAX. They do not import the user's
script, which therefore needs no `if __name__ == "__main__"` guard.

This module uses loky (joblib's process pool) directly rather than through `joblib.Parallel`. When
measured, `joblib.Parallel` started every job however slowly its results were consumed, which would
fill memory with decoded images.
"""

import collections
import faulthandler
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, Future
from typing import Any, TypeVar

from cond_attention.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")
# The seconds of remaining work that justify worker processes, which take about a second to start.
_MIN_PARALLEL_SECONDS = 3.0
# loky replaces a worker whose memory has grown by this many bytes. Under its own limit of 300 MB, a
# worker that renders text is replaced before it has finished caching glyphs and textures.
_MAX_WORKER_GROWTH = 2 * 10**9


def cores() -> int:
    """Returns the number of usable cores, capped so that workers have enough file descriptors."""
    import resource  # This module does not exist on Windows.

    import loky

    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(loky.cpu_count(), max(descriptors // 8, 1) if descriptors > 0 else 2**16)


def parallel_map(
    function: Callable[[Job], Result], jobs: Sequence[Job]
) -> Generator[Result, None, None]:
    """Yields `function(job)` for each job, in order, using worker processes if that pays off.

    Jobs run in this process until their timing shows that enough work remains to justify starting
    workers. The workers stay at most two jobs per core ahead of the consumer.
    """
    elapsed = 0.0
    workers = cores()
    for done, job in enumerate(jobs):
        if workers > 1 and done and elapsed / done * (len(jobs) - done) >= _MIN_PARALLEL_SECONDS:
            yield from _map_in_processes(function, jobs[done:], workers)
            return
        start = time.perf_counter()
        result = function(job)
        elapsed += time.perf_counter() - start
        yield result


def run_in_subprocess(function: Callable[[Job], Result], job: Job) -> Result | None:
    """Returns `function(job)`, computed in a separate process, or None if that process crashes."""
    pool = _new_pool(1)
    try:
        # Without this, loky prints a traceback when the process crashes.
        pool.submit(faulthandler.disable).result()
        return pool.submit(function, job).result()
    except BrokenExecutor:
        return None
    finally:
        pool.shutdown(kill_workers=True)


def _new_pool(workers: int) -> Any:
    import loky  # Importing loky is slow, and `predict` does not need it.

    options = {
        "initializer": _init_worker,
        "initargs": (os.getpid(),),
        "env": {"OMP_NUM_THREADS": "1", "LOKY_MAX_MEMORY_LEAK_SIZE": str(_MAX_WORKER_GROWTH)},
    }
    return loky.ProcessPoolExecutor(workers, **options)


def _map_in_processes(
    function: Callable[[Job], Result], jobs: Sequence[Job], workers: int
) -> Generator[Result, None, None]:
    """Yields the results in order from a new pool, with at most two jobs per worker pending."""
    pool = _new_pool(min(workers, len(jobs)))
    pending: collections.deque[Future[Result]] = collections.deque()
    try:
        for job in jobs:
            pending.append(pool.submit(function, job))
            if len(pending) >= 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor as error:
        raise InputError(
            "A process that was reading images was killed, perhaps for want of memory; run again "
            "to continue. LOKY_MAX_CPU_COUNT=N starts only N of them."
        ) from error
    finally:
        pool.shutdown(kill_workers=bool(pending))


def _init_worker(parent_pid: int) -> None:
    """Makes a worker ignore Ctrl-C and exit with its parent, even if the parent is killed."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
