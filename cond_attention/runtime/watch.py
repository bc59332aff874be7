"""A watchdog that stops a host that would wait for ever, and reports what it was waiting for.

Every host keeps publishing a heartbeat, which holds a counter and what the host is waiting for. A
busy host keeps counting, however long its work takes, whereas a frozen or disconnected host stops.
If all hosts keep counting but all stay in the same wait, they are deadlocked. Each host measures
time in its own beats, so clocks are never compared.
"""

import contextlib
import itertools
import json
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

import jax

BEAT = 1.0  # The length of one beat, in seconds.
# The number of beats for which a host may be silent. JAX's own heartbeat timeout is set longer,
# because JAX aborts without an explanation.
SILENCE = 60
# The number of beats for which all hosts may wait. No step takes this long, even with compilation.
DEADLOCK = 900
_HEARTBEAT_DIR = "cond_attention/beats"
_wait_ids = itertools.count()
_current_wait: tuple[int, str] | None = None  # The id and description of this host's wait.


@contextlib.contextmanager
def waiting(what: str) -> Iterator[None]:
    """Marks the block as a wait that only the other hosts can end. `what` describes the wait."""
    global _current_wait
    previous = _current_wait
    _current_wait = (next(_wait_ids), what)
    try:
        yield
    finally:
        _current_wait = previous


class HeartbeatMonitor:
    """Detects silent hosts and deadlocks from heartbeats, on behalf of host `index` of `count`."""

    def __init__(self, index: int, count: int) -> None:
        self._index = index
        self._count = count
        self._previous: dict[int, Any] = {}
        self._silent_beats: dict[int, int] = {}
        self._deadlocked_beats = 0

    def verdict(self, beats: dict[int, Any]) -> str:
        """Returns the reason to abort the job, or "" if there is none.

        Call this once a beat. `beats` maps each host to its latest heartbeat, (counter, wait),
        where the wait is (id, description) or None.
        """
        previous = self._previous
        self._previous = beats
        others = sorted(beats.keys() - {self._index})
        self._silent_beats = {
            host: self._silent_beats.get(host, 0) + 1 if beats[host] == previous.get(host) else 0
            for host in others
        }
        still_waiting = [
            host
            for host, (_, wait) in beats.items()
            if wait and host in previous and wait == previous[host][1]
        ]
        self._deadlocked_beats = (
            self._deadlocked_beats + 1 if len(still_waiting) == self._count else 0
        )
        for host in others:
            if self._silent_beats[host] >= SILENCE:
                wait = ""
                if _current_wait:
                    wait = f" Process {self._index} was waiting for {_current_wait[1]}."
                return f"Process {host} has been silent for {SILENCE * BEAT:.0f} s.{wait}"
        if self._deadlocked_beats >= DEADLOCK:
            waits = ", ".join(f"process {host} for {beats[host][1][1]}" for host in sorted(beats))
            return f"All hosts have waited {DEADLOCK * BEAT:.0f} s: {waits}."
        return ""


@contextlib.contextmanager
def watched(store: Any) -> Iterator[None]:
    """Runs the watchdog during the block, and exits the process if the job is stuck.

    One thread exchanges heartbeats and another checks them, because a call to the key-value store
    blocks for ever if the coordinator is frozen.
    """
    index = jax.process_index()
    beats: dict[int, Any] = {}
    stop_heartbeats = threading.Event()
    stop_checking = threading.Event()

    def exchange_heartbeats() -> None:
        nonlocal beats
        for counter in itertools.count():
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                store.key_value_set(
                    f"{_HEARTBEAT_DIR}/{index}", json.dumps([counter, _current_wait]), True
                )
                entries = store.key_value_dir_get(_HEARTBEAT_DIR)
                beats = {int(key.rpartition("/")[2]): json.loads(value) for key, value in entries}
            if stop_heartbeats.wait(BEAT / 2):
                break
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            store.key_value_delete(f"{_HEARTBEAT_DIR}/{index}")

    def check_heartbeats() -> None:
        judge = HeartbeatMonitor(index, jax.process_count())
        while not stop_checking.wait(BEAT):
            if reason := judge.verdict(beats):
                print(f"\nError: {reason} Start all again to resume.", file=sys.stderr, flush=True)
                os._exit(2)  # No exception can reach a thread that is inside a collective.

    heartbeat_thread = threading.Thread(target=exchange_heartbeats, daemon=True)
    checking_thread = threading.Thread(target=check_heartbeats, daemon=True)
    heartbeat_thread.start()
    checking_thread.start()
    try:
        yield
    finally:
        stop_heartbeats.set()
        heartbeat_thread.join()
        stop_checking.set()
