"""The processes of one job, on JAX's distributed runtime. With one process all of this is trivial.

Messages go through the coordinator's key-value store. Unlike a collective it has no time limit, so
a host can wait for hours while another prepares the data, and it can still hear of a failure.
`watch` ends the waits that would never end.
"""

import contextlib
import inspect
import ipaddress
import itertools
import json
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
from jax._src import distributed  # JAX has no public name for the store.
from jax.experimental.compilation_cache import compilation_cache

from cond_attention.errors import InputError
from cond_attention.runtime import console, watch

T = TypeVar("T")
_FAILED = "cond_attention/failed"
_rounds, _polls = itertools.count(), itertools.count()


def join(coordinator: str | None, size: int | None, index: int | None, detect: bool) -> None:
    """Starts the runtime. Only `detect` lets JAX ask the environment and the cloud's metadata."""
    given = [value is not None for value in (coordinator, size, index)]
    if not (detect or any(given)):
        return
    if not (detect or all(given)):
        raise InputError("Give --coordinator, --num-processes and --process-id together.")
    if size is not None and index is not None and not 0 <= index < size:
        raise InputError(f"--process-id is {index}; it must be from 0 to {size - 1}.")
    if coordinator is not None and not coordinator.rpartition(":")[2].isdecimal():
        raise InputError(f"--coordinator is {coordinator!r}; give process 0's HOST:PORT.")
    # The service would swallow SIGTERM. Before JAX 0.8.2 it is always on, and the handler that is
    # set below takes its place.
    with contextlib.suppress(AttributeError):
        jax.config.update("jax_enable_preemption_service", False)
    known = inspect.signature(jax.distributed.initialize).parameters  # JAX 0.7 has fewer.
    quick_exit: dict[str, Any] = {key: 20 for key in ["shutdown_timeout_seconds"] if key in known}
    console.note(f"Waiting up to 5 minutes for all hosts to reach {coordinator or 'process 0'}.")
    try:
        jax.distributed.initialize(
            coordinator,
            size,
            index,
            cluster_detection_method=None if detect else "deactivate",
            coordinator_bind_address=bind_address(coordinator),
            heartbeat_timeout_seconds=2 * watch.SILENCE,
            **quick_exit,
        )
    except ValueError as error:
        raise InputError(f"No cluster was found ({error}); give --coordinator.") from error
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Tells the others.


def bind_address(coordinator: str | None) -> str | None:
    """Loopback only if it is named. A host's own name often resolves to 127.0.1.1 on that host."""
    host = (coordinator or "").rpartition(":")[0].strip("[]")
    with contextlib.suppress(ValueError):
        if host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback:
            return coordinator
    return None  # JAX listens on every interface.


def is_leader() -> bool:
    """The leader alone reads raw data, writes the workdir and talks to the user."""
    return jax.process_index() == 0


@contextlib.contextmanager
def fail_together() -> Iterator[None]:
    """Surrounds work that all hosts do. An error on one ends it on those that wait for it."""
    watched: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    if jax.process_count() > 1:
        watched = watch.watched(_store())
        # With JAX 0.12 on CPUs, a program from the cache hangs in its first collective.
        jax.config.update("jax_enable_compilation_cache", False)
        compilation_cache.reset_cache()
    try:
        with watched, console.muted(not is_leader()):
            yield
            all_gather(None, "the others to finish")
    except BaseException as error:
        if jax.process_count() > 1:
            reason = str(error) if isinstance(error, InputError | OSError) else repr(error)
            with contextlib.suppress(jax.errors.JaxRuntimeError):  # The first failure stands.
                _store().key_value_set(_FAILED, f"Process {jax.process_index()} stopped: {reason}")
        raise


def all_gather(value: T, what: str) -> list[T]:
    """Every host's value, in their order, as JSON carries it. All hosts must call this.

    `what` completes "waiting for ...", in case they never do.
    """
    if jax.process_count() == 1:
        return [value]
    turn, index = next(_rounds), jax.process_index()
    _store().key_value_set(f"cond_attention/{turn}/{index}", json.dumps(value))
    with watch.waiting(what):
        values = [_wait(f"cond_attention/{turn}/{host}") for host in range(jax.process_count())]
    _store().key_value_delete(f"cond_attention/{turn - 1}/{index}")  # All have read it by now.
    return values


def on_leader(work: Callable[[], T], what: str) -> T:
    """The others wait for the result, however long it takes."""
    result = work() if is_leader() else None
    return all_gather(result, f"process 0 to {what}")[0]  # type: ignore[return-value]


def check_same(value: object, what: str) -> None:
    first, *others = all_gather(value, f"the others' {what}")
    if any(other != first for other in others):
        raise InputError(f"The hosts see different {what}; check the shared folder and run again.")


def poll() -> Callable[[bool], bool]:
    """Returns a function that tells all hosts, at the same call, that one of them has said yes.

    No host waits for another. A yes names the call after next, which is safe for a loop that waits
    between two calls for the all-reduce before the last: by then every host can see it.
    """
    if jax.process_count() == 1:
        return lambda vote: vote
    key, calls = f"cond_attention/poll/{next(_polls)}", itertools.count()

    def ask(vote: bool) -> bool:
        call = next(calls)
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # The first yes stands.
            if vote:
                _store().key_value_set(key, str(call + 2))
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # There is none yet.
            return call >= int(_store().key_value_try_get(key))
        return False

    return ask


def _store() -> Any:
    return distributed.global_state.client


def _wait(key: str) -> Any:
    while True:
        with contextlib.suppress(TimeoutError):
            return json.loads(_get(key, milliseconds=1000))
        with contextlib.suppress(TimeoutError):
            raise InputError(_get(_FAILED, milliseconds=100))


def _get(key: str, milliseconds: int) -> str:
    try:
        return _store().blocking_key_value_get(key, milliseconds)
    except jax.errors.JaxRuntimeError as error:
        if "DEADLINE_EXCEEDED" in str(error):
            raise TimeoutError from None
        raise
