"""Builds the constraint on a reader's answers from a user's pattern and lexicon."""

import functools
import os
import re
import string
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from cond_attention.data.labels.text_files import decoded, note_encoding
from cond_attention.decoding.constraints import Constraint, Lexicon, Pattern
from cond_attention.decoding.patterns import matching_texts
from cond_attention.engine.predictor import Entries
from cond_attention.errors import InputError
from cond_attention.reading.decoding.direction import to_visual_order
from cond_attention.runtime.console import note, one_line
from cond_attention.storage.spec import Spec


def constraint(spec: Spec, length: int, pattern: str | None, lexicon: Entries | None) -> Constraint:
    """Returns the constraint for a reader that can give up to `length` characters.

    With a lexicon, the pattern filters its entries. With neither, every text is allowed. It raises
    an error if the reader can give no text that fits.
    """
    data = spec.config.data
    limits = tuple(spec.vocabulary), length
    if not isinstance(pattern, str | None):
        raise InputError(f"pattern is {pattern!r}; give a regular expression as a string.")
    pattern = pattern and unicodedata.normalize("NFC", pattern)
    if lexicon is not None:
        return _build_lexicon(_lexicon_key(lexicon), pattern, data.direction == "rtl", *limits)
    if pattern is not None and data.direction == "rtl":
        raise InputError("A right-to-left reader takes a pattern only with a lexicon.")
    compiled = Pattern("(?s).*" if pattern is None else pattern, *limits)
    ends = np.r_[0 if data.no_text else -np.inf, np.zeros(length)]
    texts = compiled.best(np.zeros((length, len(spec.vocabulary))), ends, 1)
    if not any(len(text) <= length for text, *_ in texts):
        raise InputError(
            "The pattern fits no text that this model can give: "
            f"it reads {describe_limits(*limits)}."
        )
    return compiled


def _lexicon_key(lexicon: Entries) -> tuple[Path, bytes] | tuple[str, ...]:
    """Returns a lexicon in a hashable form: a file's path and bytes, or a tuple of entries.

    This is the key under which the built lexicon is cached, since building it takes far longer than
    searching it.
    """
    if isinstance(lexicon, str | os.PathLike):
        path = Path(lexicon).expanduser()
        if not path.exists() or path.is_dir():
            raise InputError(f"There is no file {path}; a lexicon is a file with a text a line.")
        return path, path.read_bytes()
    if not isinstance(lexicon, Iterable):
        raise InputError(f"lexicon is {lexicon!r}; give a file or a list of texts.")
    entries = tuple(lexicon)
    if not all(isinstance(entry, str) for entry in entries):
        raise InputError("A lexicon's entries must be strings.")
    return entries


@functools.lru_cache(4)
def _build_lexicon(
    key: tuple, pattern: str | None, rtl: bool, characters: tuple[str, ...], length: int
) -> Lexicon:
    """Builds a lexicon from the result of `_lexicon_key`, and reports entries that it drops."""
    lines = _decode_lines(*key) if key and isinstance(key[0], Path) else key
    cleaned = (unicodedata.normalize("NFC", line.strip()) for line in lines)
    entries = list(dict.fromkeys(filter(None, cleaned)))
    if pattern is not None:
        entries = matching_texts(pattern, [entry for entry in entries if len(entry) <= length])
    if not entries:
        qualifier = "" if pattern is None else " that fits the pattern"
        raise InputError(f"The lexicon has no entry{qualifier}.")
    entries = list(map(to_visual_order, entries)) if rtl else entries
    lexicon = Lexicon(entries, characters, length)
    reason = f"it reads {describe_limits(characters, length)}"
    if not lexicon.entries:
        raise InputError(f"This model can give no entry of the lexicon: {reason}.")
    if dropped := sorted(set(entries) - set(lexicon.entries)):
        note(
            f"Leaving out {len(dropped)} of the lexicon's entries, such as {dropped[0]!r}: "
            f"{reason}."
        )
    return lexicon


def _decode_lines(path: Path, content: bytes) -> Iterable[str]:
    """Decodes a file into lines, and passes the first non-ASCII line to `note_encoding`."""
    text = decoded(content, "", str(path))
    lines = text.content.splitlines()
    for number, line in enumerate(lines, start=1):
        if not line.isascii():
            note_encoding(path, text.encoding, number, line)
            break
    return lines


def describe_limits(characters: tuple[str, ...], length: int) -> str:
    """Describes a reader's maximum length and alphabet, for use in a message."""
    listed = one_line("".join(characters))
    for run in (string.digits, string.ascii_uppercase, string.ascii_lowercase):
        listed = listed.replace(run, f" {run[0]}-{run[-1]} ")
    ellipsis = "..." if len(listed) > 100 else ""
    return f"up to {length} characters, of these: {listed[:100].strip()}{ellipsis}"


def example_pattern(characters: tuple[str, ...], length: int) -> str:
    """Returns a pattern that a reader with this alphabet can match."""
    ranges = "".join(x for x in ("A-Z", "0-9") if re.search(f"[{x}]", "".join(characters)))
    character_class = f"[{ranges}]" if ranges else "."
    shortest = min(length // 2 + 1, 4)
    longest = min(length, 8)
    return f"{character_class}{{{shortest},{longest}}}"
