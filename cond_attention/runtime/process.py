"""Settings for the whole process, which the commands make and the library never does."""

import atexit
import contextlib
import ctypes
import gc
import glob
import importlib.util
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

from cond_attention.errors import InputError

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From malloc.h.


def keep_freed_memory() -> None:
    """On a CPU each step allocates its scratch memory anew.

    glibc would hand that back to the system every time, and the next step would spend a third of
    its time on page faults. Only its main arena can keep large blocks, so all threads use that.
    """
    accelerated = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    if platform.libc_ver()[0] == "glibc" and not accelerated:
        for setting, value in ((_ARENA_MAX, 1), (_MMAP_MAX, 0), (_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(setting, value)


def release_freed_memory() -> None:
    """Hands back to the system what `keep_freed_memory` has kept."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def check_data_libraries() -> None:
    if not all(map(importlib.util.find_spec, ("array_record", "grain", "tensorflow_datasets"))):
        raise InputError(
            "Training and opening data sets need array-record, Grain and tfds, which are not "
            "installed on Windows; use WSL (wsl --install). predict, export, score and serve work."
        )


def cache_home() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(home).expanduser().resolve() / "cond-attention"


def drop_damaged_cache_entry(warning: str) -> bool:
    """Whether this is JAX's warning of a program that it could not read or write in its cache.

    JAX never replaces what a kill or a full disk cut short, so it is removed, to be made anew.
    """
    found = re.match(r"Error \w+ persistent compilation cache entry for '(.+?)'", warning)
    if not found:
        return False

    import jax

    folder = Path(jax.config.jax_compilation_cache_dir)  # type: ignore[attr-defined]
    for file in folder.glob(f"{glob.escape(found[1])}-*-cache"):
        with contextlib.suppress(OSError):
            file.unlink()
    return True


@contextlib.contextmanager
def garbage_collection_paused() -> Iterator[None]:
    """For imports, which make many objects and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def tune_for_jax() -> None:
    """Call it before JAX starts. Compiled programs go to our cache, unless JAX has its own."""
    keep_freed_memory()
    gc.set_threshold(50_000)  # Tracing makes many objects and little garbage.
    atexit.register(gc.freeze)

    import jax

    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_home() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
