"""Coordinates the processes (hosts) of one job through JAX's distributed runtime.

Messages go through the coordinator's key-value store. Unlike a collective operation, the store has
no time limit, so a host can wait for hours while another prepares the data, and can still learn of
a failure. The `watch` module ends waits that would otherwise last for ever. With a single process,
no messages are sent.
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
from jax._src import distributed  # JAX has no public API for the key-value store.
from jax.experimental.compilation_cache import compilation_cache

from cond_attention.errors import InputError
from cond_attention.runtime import console, watch

T = TypeVar("T")
_FAILURE_KEY = "cond_attention/failed"
_gather_ids = itertools.count()
_poll_ids = itertools.count()


def join(coordinator: str | None, size: int | None, index: int | None, detect: bool) -> None:
    """Starts JAX's distributed runtime, or does nothing if no option asks for it.

    `size` is the number of processes, and `index` is this process's id. JAX may consult the
    environment and the cloud's metadata service only if `detect` is true.
    """
    given = [value is not None for value in (coordinator, size, index)]
    if not (detect or any(given)):
        return
    if not (detect or all(given)):
        raise InputError("Give --coordinator, --num-processes and --process-id together.")
    if size is not None and index is not None and not 0 <= index < size:
        raise InputError(f"--process-id is {index}; it must be from 0 to {size - 1}.")
    if coordinator is not None and not coordinator.rpartition(":")[2].isdecimal():
        raise InputError(f"--coordinator is {coordinator!r}; give process 0's HOST:PORT.")
    # JAX's preemption service would swallow SIGTERM. Before JAX 0.8.2 the service cannot be turned
    # off, and the signal handler that is set below replaces the service's handler.
    with contextlib.suppress(AttributeError):
        jax.config.update("jax_enable_preemption_service", False)
    parameters = inspect.signature(jax.distributed.initialize).parameters
    shutdown_options: dict[str, Any] = {}
    if "shutdown_timeout_seconds" in parameters:  # JAX 0.7 lacks this parameter.
        shutdown_options["shutdown_timeout_seconds"] = 20
    console.note(f"Waiting up to 5 minutes for all hosts to reach {coordinator or 'process 0'}.")
    try:
        jax.distributed.initialize(
            coordinator,
            size,
            index,
            cluster_detection_method=None if detect else "deactivate",
            coordinator_bind_address=bind_address(coordinator),
            heartbeat_timeout_seconds=2 * watch.SILENCE,
            **shutdown_options,
        )
    except ValueError as error:
        raise InputError(f"No cluster was found ({error}); give --coordinator.") from error
    # Raising SystemExit lets `fail_together` tell the other hosts that this one has stopped.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def bind_address(coordinator: str | None) -> str | None:
    """Returns the address for the coordinator to listen on, or None for every interface.

    The coordinator is restricted to loopback only if it is given as "localhost" or a loopback
    address. Names are not resolved, because a host's own name often resolves to 127.0.1.1 on that
    host.
    """
    host = (coordinator or "").rpartition(":")[0].strip("[]")
    with contextlib.suppress(ValueError):
        if host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback:
            return coordinator
    return None  # JAX listens on every interface.


def is_leader() -> bool:
    """Returns whether this is process 0.

    Only that process reads raw data, writes to the workdir and prints to the user.
    """
    return jax.process_index() == 0


@contextlib.contextmanager
def fail_together() -> Iterator[None]:
    """Wraps work that all hosts do, so that an error on one also stops those waiting for it.

    Inside the block only the leader prints. At its end, each host waits for the others.
    """
    watchdog: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    if jax.process_count() > 1:
        watchdog = watch.watched(_store())
        # With JAX 0.12 on CPUs, a program loaded from the cache hangs in its first collective.
        jax.config.update("jax_enable_compilation_cache", False)
        compilation_cache.reset_cache()
    try:
        with watchdog, console.muted(not is_leader()):
            yield
            all_gather(None, "the others to finish")
    except BaseException as error:
        if jax.process_count() > 1:
            reason = str(error) if isinstance(error, InputError | OSError) else repr(error)
            # Setting the key fails if another host failed first, and that reason is kept.
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                _store().key_value_set(
                    _FAILURE_KEY, f"Process {jax.process_index()} stopped: {reason}"
                )
        raise


def all_gather(value: T, what: str) -> list[T]:
    """Returns every host's value, in process order. All hosts must call this function.

    With several hosts, the values pass through JSON, so tuples come back as lists. `what` completes
    the phrase "waiting for ..." in the error that is shown if the wait never ends.
    """
    if jax.process_count() == 1:
        return [value]
    round_id = next(_gather_ids)
    index = jax.process_index()
    _store().key_value_set(f"cond_attention/{round_id}/{index}", json.dumps(value))
    with watch.waiting(what):
        values = [_wait(f"cond_attention/{round_id}/{host}") for host in range(jax.process_count())]
    # Every host has reached this round, so all of them have read the previous round's value.
    _store().key_value_delete(f"cond_attention/{round_id - 1}/{index}")
    return values


def on_leader(work: Callable[[], T], what: str) -> T:
    """Runs `work` on the leader only, and returns its result on every host.

    The other hosts wait however long it takes. `what` completes the phrase "waiting for process 0
    to ...".
    """
    result = work() if is_leader() else None
    return all_gather(result, f"process 0 to {what}")[0]  # type: ignore[return-value]


def check_same(value: object, what: str) -> None:
    """Raises `InputError` unless all hosts pass equal values. `what` names them in the error."""
    first, *others = all_gather(value, f"the others' {what}")
    if any(other != first for other in others):
        raise InputError(f"The hosts see different {what}; check the shared folder and run again.")


def poll() -> Callable[[bool], bool]:
    """Returns a function that takes this host's vote and tells whether any host has voted True.

    The result becomes True at the same call on every host, yet no host waits for another. To
    achieve this, a vote takes effect two calls later. That is safe in a loop that, between two
    calls, waits for its second-to-last all-reduce, because by then every host can see the vote.
    With a single process, a vote takes effect at once.
    """
    if jax.process_count() == 1:
        return lambda vote: vote
    key = f"cond_attention/poll/{next(_poll_ids)}"
    calls = itertools.count()

    def ask(vote: bool) -> bool:
        call = next(calls)
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # Only the first vote is stored.
            if vote:
                _store().key_value_set(key, str(call + 2))
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # No host has voted yet.
            return call >= int(_store().key_value_try_get(key))
        return False

    return ask


def _store() -> Any:
    """Returns the client of the coordinator's key-value store, or None before `join`."""
    return distributed.global_state.client


def _wait(key: str) -> Any:
    """Waits for a key and returns its value. Raises `InputError` if a host fails meanwhile."""
    while True:
        with contextlib.suppress(TimeoutError):
            return json.loads(_get(key, milliseconds=1000))
        with contextlib.suppress(TimeoutError):
            raise InputError(_get(_FAILURE_KEY, milliseconds=100))


def _get(key: str, milliseconds: int) -> str:
    """Returns a key's value, or raises `TimeoutError` if the key is not set in time."""
    try:
        return _store().blocking_key_value_get(key, milliseconds)
    except jax.errors.JaxRuntimeError as error:
        if "DEADLINE_EXCEEDED" in str(error):
            raise TimeoutError from None
        raise
