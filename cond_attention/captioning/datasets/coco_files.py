"""COCO's JSON formats for annotations and for results."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cond_attention.errors import InputError
from cond_attention.storage.files import read_json

ImageId = int | str


def image_id(value: Any) -> ImageId:
    """42, 42.0 and "42" are one id. Other strings stay as they are."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise TypeError(value)
    digits = re.fullmatch(r"\s*(\d+)(\.0*)?\s*", str(value))
    return int(digits[1]) if digits else str(value)


def ids_from_names(files: Iterable[str]) -> dict[str, ImageId]:
    """COCO's numbers from its file names; the names themselves if those are not all distinct."""
    ids: dict[str, ImageId] = {}
    for file in files:
        numbered = re.fullmatch(r"(?:COCO_[a-z]+\d{4}_)?(\d{12})", Path(file).stem)
        ids[file] = int(numbered[1]) if numbered else file
    return ids if len(set(ids.values())) == len(ids) else {file: file for file in ids}


def captions_by_image(entries: Any, path: Path) -> dict[ImageId, list[str]]:
    if not isinstance(entries, list):
        raise InputError(f'{path} needs a list of {{"image_id": ..., "caption": ...}}.')
    captions: dict[ImageId, list[str]] = {}
    for number, entry in enumerate(entries, start=1):
        try:
            captions.setdefault(image_id(entry["image_id"]), []).append(entry["caption"] + "")
        except (TypeError, KeyError) as error:
            raise InputError(
                f"{path}: entry {number} needs an 'image_id' and a 'caption' that is a string."
            ) from error
    return captions


def match_results(results: Path, references: Path) -> tuple[list[str], list[list[str]]]:
    """Each result's caption and its image's references. Images with no result are not scored."""
    ours, stored = captions_by_image(read_json(results), results), read_json(references)
    annotations = stored.get("annotations") if isinstance(stored, dict) else stored
    theirs = captions_by_image(annotations, references)
    for problem, ids in (
        ("more than one caption for", [key for key in ours if len(ours[key]) > 1]),
        (f"no reference in {references} for", [key for key in ours if key not in theirs]),
    ):
        if ids:
            named = ", ".join(map(repr, ids[:10])) + f" and {len(ids) - 10} more" * (len(ids) > 10)
            raise InputError(f"{results} has {problem} image ids {named}; remove those results.")
    if not ours:
        raise InputError(f"{results} holds no results; give a list with one for each image.")
    return [captions[0] for captions in ours.values()], [theirs[key] for key in ours]
