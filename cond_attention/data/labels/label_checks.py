"""Detects labels that are probably not what the user intended."""

import re
from collections.abc import Sequence

from cond_attention.data.labels.label_table import Row
from cond_attention.data.labels.text_files import is_unicode, note_encoding
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
# What spreadsheets turn text into: scientific notation, error codes, formulas and dates.
_SPREADSHEET_DAMAGE = re.compile(
    r'\d([.,]\d+)?[Ee]\+\d+|#([A-Z/0]+[!?]|N/A|NV|#{3,})|Err:5\d\d|=".*"'
    rf"|\d\d?(-|\. ){_MONTH}|{_MONTH}-\d\d"
    r"|\?\w.*|.*(\?\?\w|\ufffd|\u00c3[\u00a0-\u00bf]|\u00e2\u20ac).*"  # Saved in a wrong encoding.
)
# Detection boxes in the formats of YOLO, ICDAR, JSON, OpenALPR and KITTI.
_BOXES = re.compile(
    r'\d+( [01]\.\d+){2}( [\d.]+){2}|(-?\d+, ?){8}|\[\{"|\S+(\t\d+){4}\t|\w+( -?[\d.]+){14}'
)
# A trailing .0, quotation marks or brackets. One label may really have them, but if every label
# does, a program probably added them.
_WRAPPED = re.compile(r"""\d+\.0|".*"|[\[{]['"].*[\]}]""")


def check_labels(rows: Sequence[Row]) -> None:
    """Rejects labels that are detection boxes, and warns of labels that look corrupted."""
    labelled = [row for row in rows if row.text]
    if labelled and all(_BOXES.match(row.text) for row in labelled):
        raise InputError(
            f"{labelled[0].location} has a detector's boxes where a text should be; give each text "
            "and its box a row in a labels.csv."
        )
    encoding_dependent = [
        row for row in rows if not is_unicode(row.encoding) and not (row.text + row.file).isascii()
    ]
    # A non-ASCII label makes a better example than a non-ASCII file name.
    row = min(encoding_dependent, key=lambda row: row.text.isascii(), default=None)
    if row:
        example = row.file if row.text.isascii() else row.text
        note_encoding(row.source, row.encoding, row.line, example)
    if len(labelled) > 2 and all(_WRAPPED.fullmatch(row.text) for row in labelled):
        note(
            f"Every label is like {labelled[0].text[:80]!r} ({labelled[0].location}), and is taken "
            "as it stands. If a program added the brackets, quotation marks or .0, remove them."
        )
    remark(
        "Labels that a spreadsheet seems to have changed",
        [
            f"{row.text!r} ({row.location})"
            for row in rows
            if _SPREADSHEET_DAMAGE.fullmatch(row.text)
        ],
        "Type them again in a column that is formatted as text.",
    )


def remark(what: str, examples: Sequence[str], advice: str) -> None:
    """Prints one note for all the cases of a problem, if any, with up to five examples."""
    if examples:
        more = f", and {len(examples) - 5} more" if len(examples) > 5 else ""
        note(f"{what}: {', '.join(examples[:5])}{more}. {advice}")
