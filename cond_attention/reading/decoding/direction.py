"""Converts right-to-left text between its logical (typed) order and its visual order.

A reader learns the visual order, from left to right.
"""

import re
import statistics
import unicodedata
from collections.abc import Iterable

# This reduces Unicode's bidirectional classes to right-to-left (R), left-to-right (L), number (N)
# and space. Any other class becomes a full stop.
_KINDS = {"R": "R", "AL": "R", "L": "L", "EN": "N", "AN": "N", "ET": "N", "WS": " "}
_WORD = r"[LN]++(?:\.[LN]++)*+"  # A number or a Latin word, such as 12:30.
# A run keeps its internal order. It is a Latin phrase, a number, or any other single character.
_RUN = re.compile(rf"(?=[N .]*+L){_WORD}(?:[ .]+{_WORD})*|{_WORD}|.")


def _kinds(text: str) -> str:
    """Returns a string with the symbol from `_KINDS` for each character of the text."""
    return "".join(_KINDS.get(unicodedata.bidirectional(character), ".") for character in text)


def direction_of(labels: Iterable[str]) -> str:
    """Returns "rtl" if the labels are written from right to left, and otherwise "ltr".

    Among the labels that have right-to-left letters, the median label must have more than one. A
    lone letter among digits, as on Iran's number plates, is typed in the position where it is seen.
    """
    rtl_letters = (_kinds(label).count("R") for label in labels if not label.isascii())
    counts = [count for count in rtl_letters if count]
    return "rtl" if counts and statistics.median(counts) > 1 else "ltr"


def visual_order(text: str) -> list[int]:
    """Returns the indices of a text's characters as they are displayed, from left to right.

    Numbers and Latin words keep their own order. This is Unicode's bidirectional algorithm without
    the rules that can display two different texts alike. The reordering is therefore its own
    inverse, and also converts visual order to logical order.
    """
    kinds = _kinds(text)
    if "R" not in kinds:
        return list(range(len(text)))
    return [index for run in reversed(list(_RUN.finditer(kinds))) for index in range(*run.span())]


def to_visual_order(text: str) -> str:
    return "".join(text[index] for index in visual_order(text))
