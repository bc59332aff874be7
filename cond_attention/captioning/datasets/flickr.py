"""Reads Flickr8k (Hodosh et al. 2013) in its publisher's layout."""

import re
from pathlib import Path

from cond_attention.data.labels.text_files import note_encoding, read_text
from cond_attention.data.records import Record
from cond_attention.data.splits import LabelledFiles
from cond_attention.errors import InputError

_CAPTIONS = "Flickr8k.token.txt"
_SPLIT_NAMES = {"train": "train", "validation": "dev", "test": "test"}


def find(path: Path, encoding: str) -> LabelledFiles | None:
    """Returns the images and captions of Flickr8k's splits, or None if `path` has no such data."""
    file = next(
        (f for f in (path / _CAPTIONS, path / "Flickr8k_text" / _CAPTIONS) if f.exists()), None
    )
    if file is None:
        return None
    captions: dict[str, list[str]] = {}
    text, used_encoding = read_text(file, encoding)
    lines = list(enumerate(re.split(r"\r\n?|\n", text), start=1))
    for number, line in lines:
        if not line.isascii():  # The first such line lets the user check the encoding.
            note_encoding(file, used_encoding, number, line)
            break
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
        for split, flickr_split in _SPLIT_NAMES.items()
        for name in read_text(
            file.with_name(f"Flickr_8k.{flickr_split}Images.txt"), encoding
        ).content.split()
    ]
    return LabelledFiles("Flickr8k", listing, used_encoding)
