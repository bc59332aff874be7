"""COCO's JSON formats for annotations and for results."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cond_attention.errors import InputError
from cond_attention.storage.files import read_json

ImageId = int | str


def image_id(value: Any) -> ImageId:
    """Normalises an image id, so that 42, 42.0 and "42" are equal. Other strings are unchanged."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise TypeError(value)
    digits = re.fullmatch(r"\s*(\d+)(\.0*)?\s*", str(value))
    return int(digits[1]) if digits else str(value)


def ids_from_names(files: Iterable[str]) -> dict[str, ImageId]:
    """Maps each file to an image id: the number in a COCO file name, or else the name itself.

    If those ids are not all distinct, every file's id is its name.
    """
    ids: dict[str, ImageId] = {}
    for file in files:
        numbered = re.fullmatch(r"(?:COCO_[a-z]+\d{4}_)?(\d{12})", Path(file).stem)
        ids[file] = int(numbered[1]) if numbered else file
    return ids if len(set(ids.values())) == len(ids) else {file: file for file in ids}


def captions_by_image(entries: Any, path: Path) -> dict[ImageId, list[str]]:
    """Groups a list of COCO caption entries by image id. `path` is only for error messages."""
    if not isinstance(entries, list):
        raise InputError(f'{path} needs a list of {{"image_id": ..., "caption": ...}}.')
    captions: dict[ImageId, list[str]] = {}
    for number, entry in enumerate(entries, start=1):
        try:
            # Adding "" raises a TypeError if the caption is not a string.
            captions.setdefault(image_id(entry["image_id"]), []).append(entry["caption"] + "")
        except (TypeError, KeyError) as error:
            raise InputError(
                f"{path}: entry {number} needs an 'image_id' and a 'caption' that is a string."
            ) from error
    return captions


def match_results(results: Path, references: Path) -> tuple[list[str], list[list[str]]]:
    """Returns each result's caption and its image's references, omitting images with no result."""
    predicted = captions_by_image(read_json(results), results)
    document = read_json(references)
    annotations = document.get("annotations") if isinstance(document, dict) else document
    annotated = captions_by_image(annotations, references)
    for problem, ids in (
        ("more than one caption for", [key for key in predicted if len(predicted[key]) > 1]),
        (f"no reference in {references} for", [key for key in predicted if key not in annotated]),
    ):
        if ids:
            named = ", ".join(map(repr, ids[:10]))
            if len(ids) > 10:
                named += f" and {len(ids) - 10} more"
            raise InputError(f"{results} has {problem} image ids {named}; remove those results.")
    if not predicted:
        raise InputError(f"{results} holds no results; give a list with one for each image.")
    return [captions[0] for captions in predicted.values()], [annotated[key] for key in predicted]
