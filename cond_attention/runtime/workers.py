"""Work on every core. Threads would not do: with small images most of the time is Python's.

loky's processes start afresh, which is safe beside JAX, and do not import the user's script, which
therefore needs no `if __name__ == "__main__"`.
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
_WORTH_STARTING = 3.0  # Seconds of work. The processes take about one to start.


def cores() -> int:
    """Those that this process may use, and has descriptors to keep busy."""
    import resource  # Windows has none.

    import loky

    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(loky.cpu_count(), max(descriptors // 8, 1) if descriptors > 0 else 2**16)


def parallel_map(
    function: Callable[[Job], Result], jobs: Sequence[Job]
) -> Generator[Result, None, None]:
    """Like `map`, at most two jobs a core ahead of the reader. Short work stays in this process."""
    spent, count = 0.0, cores()
    for done, job in enumerate(jobs):
        if count > 1 and done and spent / done * (len(jobs) - done) >= _WORTH_STARTING:
            yield from _in_processes(function, jobs[done:], count)
            return
        start, result = time.perf_counter(), function(job)
        spent += time.perf_counter() - start
        yield result


def run_in_subprocess(function: Callable[[Job], Result], job: Job) -> Result | None:
    """In a process of its own. None if that crashes."""
    pool = _pool(1)
    try:
        pool.submit(faulthandler.disable).result()  # Or loky prints the crash's traceback.
        return pool.submit(function, job).result()
    except BrokenExecutor:
        return None
    finally:
        pool.shutdown(kill_workers=True)


def _pool(count: int) -> Any:
    import loky  # Slow to import, and `predict` needs none.

    setup = {"initializer": _serve, "initargs": (os.getpid(),), "env": {"OMP_NUM_THREADS": "1"}}
    return loky.ProcessPoolExecutor(count, **setup)


def _in_processes(
    function: Callable[[Job], Result], jobs: Sequence[Job], count: int
) -> Generator[Result, None, None]:
    pool = _pool(min(count, len(jobs)))
    running: collections.deque[Future[Result]] = collections.deque()
    try:
        for job in jobs:
            running.append(pool.submit(function, job))
            if len(running) >= 2 * count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except BrokenExecutor as error:
        raise InputError(
            "A process that was reading images was killed, perhaps for want of memory; run again "
            "to continue. LOKY_MAX_CPU_COUNT=N starts only N of them."
        ) from error
    finally:
        pool.shutdown(kill_workers=bool(running))


def _serve(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and ends with it even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
