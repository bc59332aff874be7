"""Ends a host that would wait for ever, and says for what.

Every host keeps publishing a counter, and what it is waiting for. One that works keeps counting,
however long it takes. One that is frozen or cut off stops; and if all count but all wait, they are
deadlocked. Time is measured in this host's own beats, so no clocks are compared.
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

BEAT = 1.0  # Seconds.
SILENCE = 60  # Beats. JAX's own limit is longer, because it aborts with no explanation.
DEADLOCK = 900  # Longer than any step takes, with its compilation.
_FOLDER = "cond_attention/beats"
_waits = itertools.count()
_waiting: tuple[int, str] | None = None


@contextlib.contextmanager
def waiting(what: str) -> Iterator[None]:
    """Surrounds a wait that the other hosts must end."""
    global _waiting
    before, _waiting = _waiting, (next(_waits), what)
    try:
        yield
    finally:
        _waiting = before


class Judge:
    def __init__(self, index: int, count: int) -> None:
        self._index, self._count = index, count
        self._last: dict[int, Any] = {}
        self._silent: dict[int, int] = {}
        self._stuck = 0

    def verdict(self, beats: dict[int, Any]) -> str:
        """Why to give up, if so. Called once a beat with each host's (counter, wait or None)."""
        last, self._last = self._last, beats
        others = sorted(beats.keys() - {self._index})
        self._silent = {h: (self._silent.get(h, 0) + 1) * (beats[h] == last.get(h)) for h in others}
        stuck = [h for h, (_, wait) in beats.items() if wait and h in last and wait == last[h][1]]
        self._stuck = (self._stuck + 1) * (len(stuck) == self._count)
        for host in others:
            if self._silent[host] >= SILENCE:
                wait = f" Process {self._index} was waiting for {_waiting[1]}." if _waiting else ""
                return f"Process {host} has been silent for {SILENCE * BEAT:.0f} s.{wait}"
        if self._stuck >= DEADLOCK:
            waits = ", ".join(f"process {h} for {beats[h][1][1]}" for h in sorted(beats))
            return f"All hosts have waited {DEADLOCK * BEAT:.0f} s: {waits}."
        return ""


@contextlib.contextmanager
def watched(store: Any) -> Iterator[None]:
    """Two threads, because a call to the store blocks for good if the coordinator is frozen."""
    index, beats = jax.process_index(), {}
    leaving, left = threading.Event(), threading.Event()

    def beat() -> None:
        nonlocal beats
        for counter in itertools.count():
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                store.key_value_set(f"{_FOLDER}/{index}", json.dumps([counter, _waiting]), True)
                found = store.key_value_dir_get(_FOLDER)
                beats = {int(key.rpartition("/")[2]): json.loads(value) for key, value in found}
            if leaving.wait(BEAT / 2):
                break
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            store.key_value_delete(f"{_FOLDER}/{index}")

    def judge() -> None:
        watch = Judge(index, jax.process_count())
        while not left.wait(BEAT):
            if reason := watch.verdict(beats):
                print(f"\nError: {reason} Start all again to resume.", file=sys.stderr, flush=True)
                os._exit(2)  # No exception can reach a thread that is inside a collective.

    beating, judging = (threading.Thread(target=work, daemon=True) for work in (beat, judge))
    beating.start()
    judging.start()
    try:
        yield
    finally:
        leaving.set()
        beating.join()
        left.set()
