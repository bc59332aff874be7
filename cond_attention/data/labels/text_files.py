"""Decodes text files, and tells the user which encoding was used wherever it may be wrong."""

from pathlib import Path
from typing import NamedTuple

from cond_attention.errors import InputError
from cond_attention.runtime.console import note

UTF_8 = "utf-8"


class Text(NamedTuple):
    content: str
    encoding: str


def read_text(path: Path, encoding: str = "") -> Text:
    return decoded(path.read_bytes(), encoding, str(path))


def decoded(content: bytes, encoding: str, name: str) -> Text:
    """Decodes bytes, and returns the text with the encoding that was used.

    If no encoding is given, a byte-order mark decides. Without one, UTF-8 is tried and then
    Windows-1252. Error messages call the bytes `name`.
    """
    if not content:  # Beautiful Soup would warn that it could not decode this.
        return Text("", encoding or UTF_8)
    if not encoding:
        # Beautiful Soup is slow to import, and `predict` seldom needs it.
        from bs4.dammit import UnicodeDammit

        detected = UnicodeDammit(content, user_encodings=[UTF_8, "windows-1252"])
        return Text(detected.unicode_markup or "", detected.original_encoding or UTF_8)
    try:
        return Text(content.decode(encoding).removeprefix("\ufeff"), encoding)
    except UnicodeError as error:
        raise InputError(
            f"{name}, line {_line_of(error, content)} is not {encoding}; correct the file, or "
            "--config.data.encoding."
        ) from error


def is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith("utf")


def note_encoding(path: Path, encoding: str, line: int, example: str) -> None:
    """Shows an example of how a file was decoded, unless its encoding is a Unicode one.

    A few bytes are valid in many code pages, so only someone who knows the text can tell whether
    the encoding is right.
    """
    if is_unicode(encoding):
        return
    why = ""
    content = path.read_bytes()
    try:
        content.decode()
    except UnicodeError as error:
        why = f" (its line {_line_of(error, content)} is not UTF-8)"
    note(
        f"{path} is taken as {encoding}{why}, so line {line} reads {example!r}. If that is "
        "wrong, save it as UTF-8, or name its encoding, as in --config.data.encoding=gbk."
    )


def _line_of(error: UnicodeError, content: bytes) -> int:
    """Returns the number of the line on which decoding failed."""
    return len((content[: getattr(error, "start", 0)] + b".").splitlines())
