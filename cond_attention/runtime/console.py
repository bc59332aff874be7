"""Messages and progress bars that do not break into each other."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm


def say(message: str) -> None:
    """Reports a result, on standard output."""
    tqdm.write(message, file=sys.stdout)
    sys.stdout.flush()


def note(message: str) -> None:
    """Remarks on the work, on standard error, which leaves standard output to `--json`."""
    tqdm.write(message, file=sys.stderr)


def progress(title: str, items: Iterable[Any] | None = None, **options: Any) -> "tqdm[Any]":
    """A bar with speed and time left. In a log file it redraws only twice a minute."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    interval = 0.2 if live else 30
    defaults = {"mininterval": interval, "maxinterval": 60, "miniters": 1, "dynamic_ncols": True}
    return tqdm(items, desc=title, **defaults | options)


def table(scores: dict[str, float]) -> str:
    """Scores on one line for people: fractions become percentages."""
    return ", ".join(
        f"{value} {name}" if name == "examples" else f"{name.replace('_', ' ')} {value:.2%}"
        for name, value in scores.items()
    )
