"""Labels that are not what their owner thinks they are."""

import re
from collections.abc import Sequence

from cond_attention.data.labels.label_table import Row
from cond_attention.data.labels.text_files import is_unicode, note_encoding
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DAMAGE = re.compile(
    r'\d([.,]\d+)?[Ee]\+\d+|#([A-Z/0]+[!?]|N/A|NV|#{3,})|Err:5\d\d|=".*"'
    rf"|\d\d?(-|\. ){_MONTH}|{_MONTH}-\d\d"
    r"|\?\w.*|.*(\?\?\w|\ufffd|\u00c3[\u00a0-\u00bf]|\u00e2\u20ac).*"  # Saved in a wrong encoding.
)
# YOLO's, ICDAR's, any in JSON, OpenALPR's and KITTI's.
_BOXES = re.compile(
    r'\d+( [01]\.\d+){2}( [\d.]+){2}|(-?\d+, ?){8}|\[\{"|\S+(\t\d+){4}\t|\w+( -?[\d.]+){14}'
)
# What is a label's own in one, and a program's doing in all.
_WRAPPED = re.compile(r"""\d+\.0|".*"|[\[{]['"].*[\]}]""")


def check_labels(rows: Sequence[Row]) -> None:
    labelled = [row for row in rows if row.text]
    if labelled and all(_BOXES.match(row.text) for row in labelled):
        raise InputError(
            f"{labelled[0].place} has a detector's boxes where a text should be; give each text "
            "and its box a row in a labels.csv."
        )
    foreign = [
        row for row in rows if not is_unicode(row.encoding) and not (row.text + row.file).isascii()
    ]
    if row := min(foreign, key=lambda row: row.text.isascii(), default=None):
        example = row.file if row.text.isascii() else row.text
        note_encoding(row.source, row.encoding, row.line, example)
    if len(labelled) > 2 and all(_WRAPPED.fullmatch(row.text) for row in labelled):
        note(
            f"Every label is like {labelled[0].text[:80]!r} ({labelled[0].place}), and is taken "
            "as it stands. If a program added the brackets, quotation marks or .0, remove them."
        )
    remark(
        "Labels that a spreadsheet seems to have changed",
        [f"{row.text!r} ({row.place})" for row in rows if _DAMAGE.fullmatch(row.text)],
        "Type them again in a column that is formatted as text.",
    )


def remark(what: str, examples: Sequence[str], advice: str) -> None:
    """One line for any number of cases of a kind."""
    if examples:
        more = f", and {len(examples) - 5} more" * (len(examples) > 5)
        note(f"{what}: {', '.join(examples[:5])}{more}. {advice}")
