"""Flickr8k (Hodosh et al. 2013), as its publisher lays it out."""

import re
from pathlib import Path

from cond_attention.data.labels.text_files import note_encoding, read_text
from cond_attention.data.records import Record
from cond_attention.data.splits import LabelledFiles
from cond_attention.errors import InputError

_CAPTIONS = "Flickr8k.token.txt"
_LISTS = {"train": "train", "validation": "dev", "test": "test"}


def find(path: Path, encoding: str) -> LabelledFiles | None:
    file = next(
        (f for f in (path / _CAPTIONS, path / "Flickr8k_text" / _CAPTIONS) if f.exists()), None
    )
    if file is None:
        return None
    captions: dict[str, list[str]] = {}
    text, taken = read_text(file, encoding)
    lines = list(enumerate(re.split(r"\r\n?|\n", text), start=1))
    for number, line in [x for x in lines if not x[1].isascii()][:1]:
        note_encoding(file, taken, number, line)
    for number, line in lines:
        if parts := re.fullmatch(r"\s*(.+?)#\d+(?:\s+(.*))?", line):
            captions.setdefault(parts[1], []).append(parts[2] or "")
        elif line.strip():
            raise InputError(f"{file}, line {number}: write it as NAME.jpg#0, a tab, the caption.")
    # "Flicker" is the publisher's spelling.
    folders = sorted(path.glob("Flick*8k_Dataset")) + sorted(path.glob("[!_]*/Flicker8k_Dataset"))
    images = next((f for f in folders if any(f.glob("*.jpg"))), path / "Flicker8k_Dataset")
    listing = [
        (split, Record(name, tuple(captions.get(name, ())), None, str(images / name), name))
        for split, word in _LISTS.items()
        for name in read_text(
            file.with_name(f"Flickr_8k.{word}Images.txt"), encoding
        ).content.split()
    ]
    return LabelledFiles("Flickr8k", listing, taken)
