"""Process-wide settings, which the commands apply and the library never does."""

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

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # `mallopt` parameters, from malloc.h.


def keep_freed_memory() -> bool:
    """Tells glibc to keep freed memory for reuse, and returns whether it did.

    On a CPU, each step allocates its scratch memory anew. By default glibc returns that memory to
    the system every time, and the next step spends a third of its time on page faults. Nothing is
    changed if an accelerator plugin is installed.
    """
    accelerated = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    if platform.libc_ver()[0] != "glibc" or accelerated:
        return False
    for setting, value in ((_MMAP_MAX, 0), (_TRIM_THRESHOLD, -1)):
        ctypes.CDLL(None).mallopt(setting, value)
    return True


def dispatch_from_main_thread() -> None:
    """Makes JAX start its programs from the calling thread. Call this before JAX starts.

    Only the main thread's arena can keep large blocks. Sharing that arena with XLA's threads would
    make them wait for each other in `malloc`.
    """
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)


def release_freed_memory() -> None:
    """Returns to the system the memory that `keep_freed_memory` made glibc keep."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def check_data_libraries() -> None:
    """Raises `InputError` if the libraries that read data sets are missing, as on Windows."""
    if not all(map(importlib.util.find_spec, ("array_record", "grain", "tensorflow_datasets"))):
        raise InputError(
            "Training and opening data sets need array-record, Grain and tfds, which are not "
            "installed on Windows; use WSL (wsl --install). predict, export, score and serve work."
        )


def cache_home() -> Path:
    """Returns this package's folder in the user's cache directory."""
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(home).expanduser().resolve() / "cond-attention"


def drop_damaged_cache_entry(warning: str) -> bool:
    """Deletes the compilation cache entry that a JAX warning reports as unreadable or unwritable.

    Returns whether `warning` is such a report. JAX never replaces an entry that was truncated by a
    killed process or a full disk, so the entry must be deleted before it can be written again.
    """
    match = re.match(r"Error \w+ persistent compilation cache entry for '(.+?)'", warning)
    if not match:
        return False

    import jax

    folder = Path(jax.config.jax_compilation_cache_dir)  # type: ignore[attr-defined]
    for file in folder.glob(f"{glob.escape(match[1])}-*-cache"):
        with contextlib.suppress(OSError):
            file.unlink()
    return True


@contextlib.contextmanager
def garbage_collection_paused() -> Iterator[None]:
    """Pauses garbage collection to speed up imports, which create many objects and no garbage.

    On exit, all existing objects are frozen, so that later collections skip them.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def tune_for_jax() -> None:
    """Tunes the memory allocator and garbage collector for JAX, and sets up a compilation cache.

    Call this before JAX starts. Compiled programs are cached under `cache_home()`, unless JAX
    already has a cache directory.
    """
    keeps_memory = keep_freed_memory()
    gc.set_threshold(50_000)  # Tracing makes many objects and little garbage.
    atexit.register(gc.freeze)

    import jax

    if keeps_memory:
        dispatch_from_main_thread()
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_home() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
