"""Right-to-left text is typed in one order and seen in another. A reader learns the one it sees."""

import re
import statistics
import unicodedata
from collections.abc import Iterable

_KINDS = {"R": "R", "AL": "R", "L": "L", "EN": "N", "AN": "N", "ET": "N", "WS": " "}
_WORD = r"[LN]++(?:\.[LN]++)*+"  # A number or a Latin word, such as 12:30.
_RUN = re.compile(rf"(?=[N .]*+L){_WORD}(?:[ .]+{_WORD})*|{_WORD}|.")


def _kinds(text: str) -> str:
    return "".join(_KINDS.get(unicodedata.bidirectional(character), ".") for character in text)


def direction_of(labels: Iterable[str]) -> str:
    """A lone letter among digits, as on Iran's number plates, is typed where it is seen."""
    counts = [
        count for label in labels if not label.isascii() and (count := _kinds(label).count("R"))
    ]
    return "rtl" if counts and statistics.median(counts) > 1 else "ltr"


def visual_order(text: str) -> list[int]:
    """The characters' indices from left to right. Numbers and Latin words keep their own order.

    It is Unicode's bidirectional algorithm, less the rules by which two texts can look alike. So
    it undoes itself, and also leads from what is seen to what is typed.
    """
    if "R" not in (kinds := _kinds(text)):
        return list(range(len(text)))
    return [index for run in reversed(list(_RUN.finditer(kinds))) for index in range(*run.span())]


def to_visual_order(text: str) -> str:
    return "".join(text[index] for index in visual_order(text))
