"""A text beside its label as HTML, with what differs marked."""

import html
from collections.abc import Sequence

import regex
from rapidfuzz.distance import Levenshtein


def marked_characters(text: str, label: str) -> tuple[str, str]:
    """Marks in each what the other lacks. A letter stays whole with its accents."""
    ours, theirs = (regex.findall(r"\X", x) for x in (text, label))
    edits = Levenshtein.opcodes(ours, theirs)
    return (
        "".join(_part("".join(ours[x.src_start : x.src_end]), x.tag != "equal") for x in edits),
        "".join(_part("".join(theirs[x.dest_start : x.dest_end]), x.tag != "equal") for x in edits),
    )


def marked_words(caption: str, words: Sequence[str], references: Sequence[str]) -> str:
    """Marks the caption's words that no reference has."""
    known, parts = " ".join(references).casefold(), []
    for word in words:
        gap, _, caption = caption.partition(word)
        # Other scripts may have no spaces, so only Latin words must stand alone.
        is_latin = regex.match(r"\p{Latin}", word)
        is_new = word.casefold() not in (
            regex.findall(r"\w+", known) if is_latin and word.isalpha() else known
        )
        parts += [html.escape(gap), _part(word, is_new)]
    return "".join(parts)


def _part(text: str, differs: bool) -> str:
    if not (differs and text):
        return html.escape(text)
    visible = regex.sub(r"\p{C}", lambda x: f"[U+{ord(x[0]):04X}]", text).replace(" ", "␣")
    return f"<mark>{html.escape(visible)}</mark>"
