"""Flickr30k Entities (Plummer et al. 2015): the phrases of an image's captions, and their boxes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from jaxtyping import Float

from cond_attention.captioning.vocabulary import caption_tokens
from cond_attention.data.labels.text_files import read_text
from cond_attention.errors import InputError
from cond_attention.storage.files import PathLike, absolute

Boxes = Float[np.ndarray, "n 4"]  # Left, top, right and bottom, as fractions of the image.
_PHRASE = re.compile(r"\[/EN#(\d+)\S*\s([^]]*)]")
_SIDES = ("xmin", "ymin", "xmax", "ymax")


class Phrase(NamedTuple):
    words: Sequence[int]  # Their places in the sentence.
    boxes: Boxes


class Sentence(NamedTuple):
    words: list[str]
    phrases: list[Phrase]  # Those that have a box.


def read_entities(path: PathLike, images: Sequence[str], unit: str) -> list[list[Sentence]]:
    """For each image's name. Flickr8k's 123_ab.jpg is Flickr30k's 123."""
    root = absolute(path)
    folder = next((x for x in [root, *sorted(root.glob("*/"))] if (x / "Sentences").is_dir()), root)
    if not ((folder / "Sentences").is_dir() and (folder / "Annotations").is_dir()):
        raise InputError(
            f"{path} has no folders Sentences and Annotations; unpack the annotations.zip of "
            "Flickr30k Entities there."
        )
    known = {file.stem for file in (folder / "Sentences").glob("*.txt")}
    stems = (Path(image).stem for image in images)
    names = (stem if stem in known else stem.partition("_")[0] for stem in stems)
    found = [_sentences(folder, name, unit) if name in known else [] for name in names]
    if not any(sentence.phrases for image in found for sentence in image):
        raise InputError(
            f"{path} has no boxes for these images, such as {images[0]}; it is for Flickr8k and "
            "Flickr30k, under their own file names."
        )
    return found


def _sentences(folder: Path, name: str, unit: str) -> list[Sentence]:
    boxes, found = _boxes(folder / "Annotations" / f"{name}.xml"), []
    for line in read_text(file := folder / "Sentences" / f"{name}.txt", "").content.splitlines():
        before, *parts = _PHRASE.split(line)
        if any("/EN#" in part for part in (before, *parts)):
            raise InputError(f"{file} has a phrase that is not like [/EN#1/kind words]; repair it.")
        words, phrases = caption_tokens(before, unit), []
        for entity, inside, after in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            start = len(words)
            words += caption_tokens(inside, unit)
            if entity in boxes and len(words) > start:
                phrases.append(Phrase(range(start, len(words)), boxes[entity]))
            words += caption_tokens(after, unit)
        found.append(Sentence(words, phrases))
    return found


def _boxes(file: Path) -> dict[str, Boxes]:
    """By entity. A box may be of several, and counts pixels from 1, with both its ends."""
    found: dict[str, list[list[float]]] = {}
    try:
        root = ElementTree.parse(file)
        width, height = (float(root.findtext(f"size/{x}", "")) for x in ("width", "height"))
        for thing in root.iterfind("object[bndbox]"):
            left, top, right, bottom = (float(thing.findtext(f"bndbox/{x}", "")) for x in _SIDES)
            box = [(left - 1) / width, (top - 1) / height, right / width, bottom / height]
            for name in thing.iterfind("name"):
                found.setdefault((name.text or "").strip(), []).append(box)
    except (OSError, ElementTree.ParseError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"{file} is missing or damaged ({error}); restore it.") from error
    return {entity: np.array(boxes) for entity, boxes in found.items()}
