"""Chooses the width at which a line is read. There are few widths, because each is compiled."""

from collections.abc import Sequence

from ml_collections import ConfigDict

# The widths are these multiples of `data.width`. Training has fewer, as it compiles more slowly.
READING_MULTIPLES = (1, 1.5, 2, 3, 4, 6, 8, 12)
TRAINING_MULTIPLES = (1, 2, 4, 8)
_SHORT_MULTIPLES = (0.5, 0.75)  # With `data.try_widths`, a short text is read at these first.
TALL = 0.6  # A text that is less wide than this, for its height, may be sideways or stacked.
_MOST_SQUEEZE = 1.1  # A line may be made this many times narrower, to fit a smaller width.


def widths_of(data: ConfigDict, multiples: Sequence[float] = READING_MULTIPLES) -> list[int]:
    return [round(data.width * multiple) for multiple in multiples]


def fitting_width(aspect: float, height: int, widths: Sequence[int]) -> int:
    """Returns the first width that has room for an image of this shape, or else the last."""
    return next((width for width in widths if aspect <= max_aspect(width, height)), widths[-1])


def widths_to_try(aspect: float, data: ConfigDict) -> list[int]:
    """Returns a short text's own narrow width, then the fitting width and the next wider one."""
    widths = widths_of(data)
    fitting = fitting_width(aspect, data.height, widths)
    narrow = fitting_width(aspect, data.height, [*widths_of(data, _SHORT_MULTIPLES), fitting])
    return sorted({narrow, *widths[widths.index(fitting) :][:2]})


def max_aspect(width: int, height: int) -> float:
    """Returns the largest ratio of width to height for which an input of this size has room."""
    return width * _MOST_SQUEEZE / height
