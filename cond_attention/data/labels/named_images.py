"""Images whose labels are in their file names, as captchas and synthetic words often are."""

import contextlib
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from cond_attention.data.labels.label_table import Row, label
from cond_attention.data.labels.split_folders import splits_of
from cond_attention.data.pixels.images import find_images, upright_size
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

_USUAL = (
    r"\d+_([^_]+)_\d+",  # MJSynth's 115_Lube_45484.
    r"([^_]+)_\d+",  # TextRecognitionDataGenerator's river_12.
    r"\d+_([^_]+)",  # Its 12_river.
    r"([^_]+)",  # A captcha's 2b827.
)
_KEY = "--config.data.label_pattern"


def named_rows(root: Path, pattern: str) -> list[Row]:
    """`pattern` matches a name without its ending. If it is empty, the usual ones are tried."""
    files = list(find_images(root))
    for tried in [pattern] if pattern else _USUAL:
        matches = [re.fullmatch(tried, file.stem) for file in files]
        texts = [label(found[1] or "") for found in matches if found]
        if pattern and len(texts) < len(files):
            raise InputError(f"{files[matches.index(None)]} does not match {_KEY}; correct either.")
        if files and len(texts) == len(files) and (pattern or _are_labels(texts, files)):
            note(
                f"The labels are taken from the files' names, so {files[0].name} reads "
                f"{texts[0]!r}. If that is wrong, add a labels.csv, or give {_KEY}='REGEX'."
            )
            inside = [file.relative_to(root) for file in files]
            splits = splits_of([file.parent for file in inside])
            return [
                Row(str(file), text, split, source=root / file)
                for file, text, split in zip(inside, texts, splits, strict=True)
            ]
    return []


def _are_labels(texts: Sequence[str], files: Sequence[Path]) -> bool:
    """Most names are a camera's or a program's: a counter, a date or a hash, on a whole photo."""
    if len({text[:1] for text in texts}) < 3 or len(set(texts)) < len(texts) / 2:
        return False
    if not 3 <= statistics.median(map(len, texts)) <= 12:
        return False
    if sum(map(str.isalnum, texts)) < 0.9 * len(texts) or _are_counters(texts):
        return False
    if all(re.fullmatch(r"[0-9a-f]{8,}", text, re.IGNORECASE) for text in texts):  # A hash.
        return False
    sizes = []
    for file in files[:: len(files) // 20 + 1]:
        with contextlib.suppress(InputError):  # Preparation names the bad files.
            sizes.append(upright_size(str(file), ""))
    return sum(height <= min(width, 200) for width, height in sizes) > len(sizes) / 2


def _are_counters(texts: Sequence[str]) -> bool:
    """Numbers that are labels, as a meter's are, have one length and lie far apart."""
    counted = [found for text in texts if (found := re.fullmatch(r"(\D*)(\d{1,18})", text))]
    prefixes, numbers = {found[1] for found in counted}, [int(found[2]) for found in counted]
    if len(counted) <= 0.9 * len(texts) or len(prefixes) > max(len(texts) / 3, 1):
        return False
    is_dense = max(numbers) - min(numbers) < 20 * len(texts)
    return any(prefixes) or is_dense or len({len(found[2]) for found in counted}) > 1
