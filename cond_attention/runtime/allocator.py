"""A setting for the whole process, which the commands make and the library never does."""

import ctypes
import importlib.util
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From malloc.h.


def keep_freed_memory() -> None:
    """Call it before JAX starts its threads. It does nothing where an accelerator is installed.

    On a CPU each step allocates its scratch memory anew. glibc would hand that back to the system
    every time, and the next step would spend up to a third of its processor time on page faults.
    """
    accelerated = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    if platform.libc_ver()[0] == "glibc" and not accelerated:
        for setting, value in ((_ARENA_MAX, 1), (_MMAP_MAX, 0), (_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(setting, value)
