"""Messages and progress bars that do not break into each other."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm.auto import tqdm

Scores = dict[str, float]
_muted = False
_held: list[list[str]] = []


@contextlib.contextmanager
def muted(mute: bool) -> Iterator[None]:
    """For all hosts but one."""
    global _muted
    before, _muted = _muted, mute
    try:
        yield
    finally:
        _muted = before


@contextlib.contextmanager
def held_notes() -> Iterator[list[str]]:
    """Yields a list that takes the notes in place of standard error."""
    _held.append([])
    try:
        yield _held[-1]
    finally:
        _held.pop()


def say(message: str) -> None:
    """Reports a result, on standard output."""
    if not _muted:
        tqdm.write(message, file=sys.stdout)
        sys.stdout.flush()


def note(message: str) -> None:
    """Remarks on the work, on standard error, which leaves standard output to `--json`."""
    if _held:
        _held[-1].append(message)
    elif not _muted:
        tqdm.write(message, file=sys.stderr)


def one_line(text: str) -> str:
    """With tabs, line breaks and other control characters as Python escapes them."""
    return re.sub("[\0-\x1f\x7f-\x9f\u2028\u2029]", lambda found: repr(found[0])[1:-1], text)


def progress(title: str, items: Iterable[Any] | None = None, **options: Any) -> "tqdm[Any]":
    """A bar with speed and time left. In a log file it redraws only twice a minute."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    interval = 0.2 if live else 30
    defaults = {"mininterval": interval, "maxinterval": 60, "miniters": 1, "dynamic_ncols": True}
    options = defaults | options | {"iterable": items}
    return tqdm(desc=title, disable=_muted, **options)


def metric_name(key: str) -> str:
    """As people write it."""
    if not key.islower():
        return key.replace("Bleu", "BLEU").replace("_", "-")
    return key.replace("_", " ").replace("iou", "IoU").replace("98", "98% accuracy")


def metric_value(key: str, value: float | None) -> str:
    if value is None:
        return "none"
    if key.startswith("threshold"):  # To be given to --min-confidence.
        return f"{value:.6g}"
    if key == "examples" or key.endswith("iou"):
        return f"{round(value, 3)}"
    return f"{value:.2%}" if key.islower() else f"{100 * value:.1f}"


def format_scores(scores: Scores) -> str:
    """Scores on one line for people, times 100."""
    rest = (f"{metric_name(k)} {metric_value(k, v)}" for k, v in scores.items() if k != "examples")
    return ", ".join([f"{scores['examples']} examples", *rest])
