"""Locks that do not outlive their process, even if it is killed."""

import contextlib
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage import buckets
from cond_attention.storage.files import Location, remove_partials, write_atomically

_HEARTBEAT_SECONDS = 10.0  # Seconds between two renewals of a lease.


class BusyError(InputError):
    """Another job holds the lease on a folder."""


@contextlib.contextmanager
def file_lock(path: Path, wait: bool = True) -> Iterator[bool]:
    """Holds an operating-system lock on a file, and yields whether the file system supports that.

    If another job holds the lock, this waits for it, or raises `filelock.Timeout` if `wait` is
    false.
    """
    # A soft lock is only a marker file, which would remain if its process were killed.
    lock = filelock.FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        if not wait:
            raise
        note(f"Waiting for another job that is at work in {path.parent}.")
        lock.acquire()
    except OSError:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextlib.contextmanager
def lease(folder: Location) -> Iterator[Callable[[], None]]:
    """Holds a folder for this job alone, and raises `BusyError` if another job holds it.

    Yields a function that raises `BusyError` if another job has since taken the folder over.

    On one machine a file lock is enough. Between machines, in a bucket, or on Google Drive, the
    holder keeps rewriting a lease file as a heartbeat. A lease file that stops changing belongs to
    a dead job, so the machines' clocks never need to be compared.
    """
    busy_error = BusyError(
        f"Another job is training in {folder}; stop it or choose another --workdir."
    )
    path = folder / ".lease"
    machine = f"{socket.gethostname()} "
    holder = f"{machine}{secrets.token_hex(8)} "
    done = threading.Event()

    def read() -> str:
        try:
            return path.read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return ""

    def check() -> None:
        if not (read() or holder).startswith(holder):
            raise busy_error

    def renew() -> None:
        while not done.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(Exception):  # The next save reports any lasting failure.
                check()
                write_atomically(path, f"{holder}{time.time()}")

    with contextlib.ExitStack() as stack:
        try:
            locked = stack.enter_context(file_lock(buckets.mirror(folder) / ".lock", wait=False))
        except filelock.Timeout:
            raise busy_error from None
        previous_lease = read()
        # If we got the file lock, a lease from this same machine must be a dead job's.
        if previous_lease and not (locked and previous_lease.startswith(machine)):
            note(
                f"Waiting {3 * _HEARTBEAT_SECONDS:.0f} s to see whether the last job in "
                f"{folder} is alive."
            )
            for _ in range(6):
                time.sleep(_HEARTBEAT_SECONDS / 2)
                if read() not in (previous_lease, ""):
                    raise busy_error
        remove_partials(buckets.mirror(folder))
        write_atomically(path, holder)
        thread = threading.Thread(target=renew, daemon=True)
        thread.start()
        try:
            yield check
        finally:
            done.set()
            thread.join()
            if read().startswith(holder):
                path.unlink()
