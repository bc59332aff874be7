"""Chooses the width at which a line is read. There are few widths, because each is compiled."""

from collections.abc import Sequence

from ml_collections import ConfigDict

# The widths are these multiples of `data.width`. Training has fewer, as it compiles more slowly.
READING_MULTIPLES = (1, 1.5, 2, 3, 4, 6, 8, 12)
TRAINING_MULTIPLES = (1, 2, 4, 8)
TALL = 0.6  # A text that is less wide than this, for its height, may be sideways or stacked.
_MOST_SQUEEZE = 1.1  # A line may be made this many times narrower, to fit a smaller width.


def widths_of(data: ConfigDict, multiples: Sequence[float] = READING_MULTIPLES) -> list[int]:
    return [round(data.width * multiple) for multiple in multiples]


def fitting_width(aspect: float, height: int, widths: Sequence[int]) -> int:
    """Returns the first width that has room for an image of this shape, or else the last."""
    return next((width for width in widths if aspect <= max_aspect(width, height)), widths[-1])


def max_aspect(width: int, height: int) -> float:
    """Returns the largest ratio of width to height for which an input of this size has room."""
    return width * _MOST_SQUEEZE / height
