"""Locks that end with their process, however that ends."""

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

_BEAT = 10.0  # Seconds between two renewals of a lease.


class BusyError(InputError):
    pass


@contextlib.contextmanager
def file_lock(path: Path, wait: bool = True) -> Iterator[bool]:
    """Yields whether the file system has locks. Without `wait` it may raise filelock.Timeout."""
    lock = filelock.FileLock(path, fallback_to_soft=False)  # A soft lock would outlive a kill.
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
    """Keeps a second job out of a folder. Yields a check that no other has taken over since.

    A file lock settles it on one machine. Between machines, and in a bucket or on Drive, the holder
    keeps rewriting a file, and one that stays the same is a dead job's. No clocks are compared.
    """
    refusal = BusyError(
        f"Another job is training in {folder}; stop it or choose another --workdir."
    )
    path, machine = folder / ".lease", f"{socket.gethostname()} "
    holder, done = f"{machine}{secrets.token_hex(8)} ", threading.Event()

    def read() -> str:
        try:
            return path.read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return ""

    def check() -> None:
        if not (read() or holder).startswith(holder):
            raise refusal

    def renew() -> None:
        while not done.wait(_BEAT):
            with contextlib.suppress(Exception):  # The next save reports what still fails.
                check()
                write_atomically(path, f"{holder}{time.time()}")

    with contextlib.ExitStack() as stack:
        try:
            locked = stack.enter_context(file_lock(buckets.mirror(folder) / ".lock", wait=False))
        except filelock.Timeout:
            raise refusal from None
        if (seen := read()) and not (locked and seen.startswith(machine)):
            note(f"Waiting {3 * _BEAT:.0f} s to see whether the last job in {folder} is alive.")
            for _ in range(6):
                time.sleep(_BEAT / 2)
                if read() not in (seen, ""):
                    raise refusal
        remove_partials(buckets.mirror(folder))
        write_atomically(path, holder)
        (thread := threading.Thread(target=renew, daemon=True)).start()
        try:
            yield check
        finally:
            done.set()
            thread.join()
            if read().startswith(holder):
                path.unlink()
