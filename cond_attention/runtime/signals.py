"""Lets a loop finish its step and save before SIGTERM or Ctrl-C takes effect."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from cond_attention.runtime.console import note


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Defers SIGINT and SIGTERM until the block ends.

    Yields a list that is empty until a signal arrives, and then holds its number. A second signal
    is delivered at once.
    """
    received: list[int] = []
    # Only the main thread may set signal handlers.
    in_main_thread = threading.current_thread() is threading.main_thread()
    original_handlers = {
        n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM) if in_main_thread
    }

    def restore() -> None:
        for number, handler in original_handlers.items():
            signal.signal(number, handler)

    def defer(number: int, _: FrameType | None) -> None:
        received.append(number)
        restore()

    for number in original_handlers:
        signal.signal(number, defer)
    try:
        yield received
    except Exception as error:
        if not received:
            raise
        # The error is only reported. If it were raised, a caller might catch it and carry on.
        note(f"Error while stopping: {error}")
    finally:
        restore()
    if received:
        signal.raise_signal(received[0])
        # The original handler did not stop the process, but the loop has already ended early.
        raise SystemExit(128 + received[0])
