"""Finds out at the start whether the hosts really have the same folder."""

import secrets
import time

import jax

from cond_attention.errors import InputError
from cond_attention.runtime import hosts
from cond_attention.storage.files import Location, write_atomically


def check_shared(folder: Location, setting: str) -> None:
    """The paths may differ, as long as the others can read what the leader writes."""
    if jax.process_count() == 1:
        return

    def leave_token() -> str:
        write_atomically(folder / (name := f".token-{secrets.token_hex(8)}"), "")
        return name

    token = folder / hosts.on_leader(leave_token, f"write in {folder}")
    seen = hosts.all_gather(
        (str(folder), appears(token, seconds=10)), f"the others to see {folder}"
    )
    if hosts.is_leader():
        token.unlink()
    for index, (path, found) in enumerate(seen):
        if not found:
            raise InputError(
                f"Process {index}'s {path} is not process 0's {seen[0][0]}; give all hosts one "
                f"{setting}, on a shared disk or in a bucket."
            )


def appears(path: Location, seconds: float) -> bool:
    """A network file system may take a while to show what another host wrote."""
    end = time.monotonic() + seconds
    while not path.exists() and time.monotonic() < end:
        time.sleep(0.2)
    return path.exists()
