"""Labels that are not what their owner thinks they are."""

import re
from collections.abc import Sequence

from cond_attention.data.label_table import Row
from cond_attention.data.text_files import UTF_8, note_encoding
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DAMAGE = re.compile(
    r"\d([.,]\d+)?[Ee]\+\d+|#(NAME\?|VALUE!|REF!|DIV/0!|N/A|NUM!|NULL!|#{3,})|Err:5\d\d"
    rf"|\d\d?-{_MONTH}|{_MONTH}-\d\d"
)
_BOXES = re.compile(r'\d+( [01]\.\d+){4}|(-?\d+, ?){8}|\[\{"')  # YOLO's, ICDAR's and PaddleOCR's.


def check_labels(rows: Sequence[Row]) -> None:
    labelled = [row for row in rows if row.text]
    if labelled and all(_BOXES.match(row.text) for row in labelled):
        raise InputError(
            f"{labelled[0].place} has a detector's boxes where a text should be; give each text "
            "and its box a row in a labels.csv."
        )
    foreign = [row for row in rows if row.encoding != UTF_8 and not (row.text + row.file).isascii()]
    if row := min(foreign, key=lambda row: row.text.isascii(), default=None):
        example = row.file if row.text.isascii() else row.text
        note_encoding(row.source, row.encoding, f"line {row.line}", example)
    if damaged := [row for row in rows if _DAMAGE.fullmatch(row.text)]:
        remark(
            "Labels that a spreadsheet seems to have changed",
            [f"{row.text!r} ({row.place})" for row in damaged],
            "Type them again in a column that is formatted as text.",
        )


def remark(what: str, examples: Sequence[str], advice: str) -> None:
    """One line for any number of cases of a kind."""
    if examples:
        more = f", and {len(examples) - 5} more" * (len(examples) > 5)
        note(f"{what}: {', '.join(examples[:5])}{more}. {advice}")
