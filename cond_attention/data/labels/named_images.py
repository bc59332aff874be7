"""Reads labels from images' file names, where captchas and synthetic words often have them."""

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

_COMMON_PATTERNS = (
    r"\d+_([^_]+)_\d+",  # MJSynth's 115_Lube_45484.
    r"([^_]+)_\d+",  # TextRecognitionDataGenerator's river_12.
    r"\d+_([^_]+)",  # TextRecognitionDataGenerator's 12_river.
    r"([^_]+)",  # A captcha's 2b827.
)
_PATTERN_FLAG = "--config.data.label_pattern"


def named_rows(root: Path, pattern: str) -> list[Row]:
    """Returns a row for each image, labelled from its name, or no rows if names are not labels.

    `pattern` matches a name without its extension, and its group is the label. If it is empty, the
    common patterns are tried.
    """
    files = list(find_images(root))
    for candidate in [pattern] if pattern else _COMMON_PATTERNS:
        matches = [re.fullmatch(candidate, file.stem) for file in files]
        texts = [label(match[1] or "") for match in matches if match]
        if pattern and len(texts) < len(files):
            raise InputError(
                f"{files[matches.index(None)]} does not match {_PATTERN_FLAG}; correct either."
            )
        if files and len(texts) == len(files) and (pattern or _are_labels(texts, files)):
            note(
                f"The labels are taken from the files' names, so {files[0].name} reads "
                f"{texts[0]!r}. If that is wrong, add a labels.csv, or give "
                f"{_PATTERN_FLAG}='REGEX'."
            )
            relative_paths = [file.relative_to(root) for file in files]
            splits = splits_of([file.parent for file in relative_paths])
            return [
                Row(str(file), text, split, source=root / file)
                for file, text, split in zip(relative_paths, texts, splits, strict=True)
            ]
    return []


def _are_labels(texts: Sequence[str], files: Sequence[Path]) -> bool:
    """Returns whether texts taken from file names look like labels of small, wide crops.

    Most file names come from a camera or a program: a counter, a date or a hash, on a whole photo.
    """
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
        with contextlib.suppress(InputError):  # Preparation will report the bad files.
            sizes.append(upright_size(str(file), ""))
    return sum(height <= min(width, 200) for width, height in sizes) > len(sizes) / 2


def _are_counters(texts: Sequence[str]) -> bool:
    """Returns whether the texts look like serial numbers, with or without a prefix.

    Numbers that are real labels, such as meter readings, have the same length and lie far apart.
    """
    matches = (re.fullmatch(r"(\D*)(\d{1,18})", text) for text in texts)
    numbered = [match for match in matches if match]
    prefixes = {match[1] for match in numbered}
    numbers = [int(match[2]) for match in numbered]
    if len(numbered) <= 0.9 * len(texts) or len(prefixes) > max(len(texts) / 3, 1):
        return False
    is_dense = max(numbers) - min(numbers) < 20 * len(texts)
    return any(prefixes) or is_dense or len({len(match[2]) for match in numbered}) > 1
