"""Checks, before any work starts, that all the hosts really share a folder."""

import secrets
import time

import jax

from cond_attention.errors import InputError
from cond_attention.runtime import hosts
from cond_attention.storage.files import Location, write_atomically


def check_shared(folder: Location, setting: str) -> None:
    """Raises `InputError` unless every host can see a file that the leader writes in `folder`.

    The hosts may reach the folder by different paths. `setting` is the flag or variable that
    chooses the folder, for the error message.
    """
    if jax.process_count() == 1:
        return

    def write_token() -> str:
        name = f".token-{secrets.token_hex(8)}"
        write_atomically(folder / name, "")
        return name

    token = folder / hosts.on_leader(write_token, f"write in {folder}")
    reports = hosts.all_gather(
        (str(folder), wait_for_path(token, seconds=10)), f"the others to see {folder}"
    )
    if hosts.is_leader():
        token.unlink()
    for index, (path, sees_token) in enumerate(reports):
        if not sees_token:
            raise InputError(
                f"Process {index}'s {path} is not process 0's {reports[0][0]}; give all hosts one "
                f"{setting}, on a shared disk or in a bucket."
            )


def wait_for_path(path: Location, seconds: float) -> bool:
    """Waits up to `seconds` for a path to exist, and returns whether it does.

    A network file system may take a while to show what another host wrote.
    """
    deadline = time.monotonic() + seconds
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.2)
    return path.exists()
