"""The label of an image, as the page and the table both have it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from cond_attention.data.labels.label_table import label
from cond_attention.data.pixels.crops import Box


class Entry(NamedTuple):
    """One text of an image, which is one row of the table."""

    text: str
    box: Box | None = None


Label = tuple[Entry, ...]  # It is empty if the image has no label, and not if it has no text.
NO_TEXT: Label = (Entry(""),)


def from_json(entries: Iterable[Sequence[Any]]) -> Label:
    """Returns the label for a list of texts and boxes, in the form in which a table is read."""
    return tuple(
        Entry(label(text), Box(*map(float, box)) if box else None) for text, box in entries
    )
