"""Prints messages and progress bars without letting them garble each other."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm.auto import tqdm

Scores = dict[str, float]
_muted = False
_note_buffers: list[list[str]] = []  # One list for each active `held_notes`, innermost last.


@contextlib.contextmanager
def muted(mute: bool) -> Iterator[None]:
    """Silences messages and progress bars if `mute` is true, so that only one host prints."""
    global _muted
    previous = _muted
    _muted = mute
    try:
        yield
    finally:
        _muted = previous


@contextlib.contextmanager
def held_notes() -> Iterator[list[str]]:
    """Yields a list that collects the messages given to `note`, which are then not printed."""
    _note_buffers.append([])
    try:
        yield _note_buffers[-1]
    finally:
        _note_buffers.pop()


def say(message: str) -> None:
    """Prints a result to standard output."""
    if not _muted:
        tqdm.write(message, file=sys.stdout)
        sys.stdout.flush()


def note(message: str) -> None:
    """Prints a status message to standard error, keeping standard output clean for `--json`."""
    if _note_buffers:
        _note_buffers[-1].append(message)
    elif not _muted:
        tqdm.write(message, file=sys.stderr)


def one_line(text: str) -> str:
    """Replaces tabs, line breaks and other control characters with their Python escapes."""
    return re.sub("[\0-\x1f\x7f-\x9f\u2028\u2029]", lambda match: repr(match[0])[1:-1], text)


def progress(title: str, items: Iterable[Any] | None = None, **options: Any) -> "tqdm[Any]":
    """Returns a progress bar that shows the speed and the time left.

    When the output goes to a log file, the bar is redrawn only twice a minute.
    """
    interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    interval = 0.2 if interactive else 30
    defaults = {"mininterval": interval, "maxinterval": 60, "miniters": 1, "dynamic_ncols": True}
    options = defaults | options | {"iterable": items}
    return tqdm(desc=title, disable=_muted, **options)


def metric_name(key: str) -> str:
    """Returns the display name of a metric, such as "BLEU-4" for the key "Bleu_4"."""
    if not key.islower():
        return key.replace("Bleu", "BLEU").replace("_", "-")
    return key.replace("_", " ").replace("iou", "IoU").replace("98", "98% accuracy")


def metric_value(key: str, value: float | None) -> str:
    """Formats a metric's value for display.

    Thresholds, counts and IoU are not scaled. Other metrics with lower-case keys are shown as
    percentages, and the rest, such as BLEU, are multiplied by 100.
    """
    if value is None:
        return "none"
    if key.startswith("threshold"):  # Users pass this value to --min-confidence.
        return f"{value:.6g}"
    if key == "examples" or key.endswith("iou"):
        return f"{round(value, 3)}"
    return f"{value:.2%}" if key.islower() else f"{100 * value:.1f}"


def format_scores(scores: Scores) -> str:
    """Formats the number of examples and all the metrics on one line, for display."""
    metrics = (
        f"{metric_name(key)} {metric_value(key, value)}"
        for key, value in scores.items()
        if key != "examples"
    )
    return ", ".join([f"{scores['examples']} examples", *metrics])
