"""From a user's pattern and lexicon to the texts that a reader may answer."""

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
    data = spec.config.data
    reader = tuple(spec.vocabulary), length
    if not isinstance(pattern, str | None):
        raise InputError(f"pattern is {pattern!r}; give a regular expression as a string.")
    pattern = pattern and unicodedata.normalize("NFC", pattern)
    if lexicon is not None:
        return _lexicon(_given(lexicon), pattern, data.direction == "rtl", *reader)
    if pattern is not None and data.direction == "rtl":
        raise InputError("A right-to-left reader takes a pattern only with a lexicon.")
    found = Pattern("(?s).*" if pattern is None else pattern, *reader)
    ends = np.r_[0 if data.no_text else -np.inf, np.zeros(length)]
    texts = found.best(np.zeros((length, len(spec.vocabulary))), ends, 1)
    if not any(len(text) <= length for text, *_ in texts):
        raise InputError(
            f"The pattern fits no text that this model can give: it reads {describe_limits(*reader)}."
        )
    return found


def _given(lexicon: Entries) -> tuple[Path, bytes] | tuple[str, ...]:
    """Something to remember it by, since it takes far longer to build than to search."""
    if isinstance(lexicon, str | os.PathLike):
        if not (path := Path(lexicon).expanduser()).exists() or path.is_dir():
            raise InputError(f"There is no file {path}; a lexicon is a file with a text a line.")
        return path, path.read_bytes()
    if not isinstance(lexicon, Iterable):
        raise InputError(f"lexicon is {lexicon!r}; give a file or a list of texts.")
    entries = tuple(lexicon)
    if not all(isinstance(entry, str) for entry in entries):
        raise InputError("A lexicon's entries must be strings.")
    return entries


@functools.lru_cache(4)
def _lexicon(
    given: tuple, pattern: str | None, rtl: bool, characters: tuple[str, ...], length: int
) -> Lexicon:
    lines = _lines(*given) if given and isinstance(given[0], Path) else given
    cleaned = (unicodedata.normalize("NFC", line.strip()) for line in lines)
    entries = list(dict.fromkeys(filter(None, cleaned)))
    if pattern is not None:
        entries = matching_texts(pattern, [entry for entry in entries if len(entry) <= length])
    if not entries:
        raise InputError(
            f"The lexicon has no entry{' that fits the pattern' * (pattern is not None)}."
        )
    entries = list(map(to_visual_order, entries)) if rtl else entries
    found, reason = (
        Lexicon(entries, characters, length),
        f"it reads {describe_limits(characters, length)}",
    )
    if not found.entries:
        raise InputError(f"This model can give no entry of the lexicon: {reason}.")
    if lost := sorted(set(entries) - set(found.entries)):
        note(f"Leaving out {len(lost)} of the lexicon's entries, such as {lost[0]!r}: {reason}.")
    return found


def _lines(path: Path, content: bytes) -> Iterable[str]:
    text = decoded(content, "", str(path))
    lines = text.content.splitlines()
    for number, line in enumerate(lines, start=1):
        if not line.isascii():
            note_encoding(path, text.encoding, number, line)
            break
    return lines


def describe_limits(characters: tuple[str, ...], length: int) -> str:
    listed = one_line("".join(characters))
    for run in (string.digits, string.ascii_uppercase, string.ascii_lowercase):
        listed = listed.replace(run, f" {run[0]}-{run[-1]} ")
    return (
        f"up to {length} characters, of these: {listed[:100].strip()}{'...' * (len(listed) > 100)}"
    )


def example_pattern(characters: tuple[str, ...], length: int) -> str:
    """Returns a pattern that a reader with this alphabet can match."""
    kinds = "".join(x for x in ("A-Z", "0-9") if re.search(f"[{x}]", "".join(characters)))
    return f"{f'[{kinds}]' if kinds else '.'}{{{min(length // 2 + 1, 4)},{min(length, 8)}}}"
