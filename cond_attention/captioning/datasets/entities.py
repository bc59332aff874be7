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
    """A phrase of a caption, with the boxes of the entity that it mentions."""

    words: Sequence[int]  # The indices of the phrase's words in the sentence.
    boxes: Boxes


class Sentence(NamedTuple):
    words: list[str]
    phrases: list[Phrase]  # Only the phrases that have at least one box.


def read_entities(path: PathLike, images: Sequence[str], unit: str) -> list[list[Sentence]]:
    """Returns the annotated sentences of each named image, or an empty list for an unknown image.

    Flickr8k's 123_ab.jpg matches Flickr30k's image 123. `unit` is a value of `data.tokens`.
    """
    root = absolute(path)
    candidates = [root, *sorted(root.glob("*/"))]
    folder = next((folder for folder in candidates if (folder / "Sentences").is_dir()), root)
    if not ((folder / "Sentences").is_dir() and (folder / "Annotations").is_dir()):
        raise InputError(
            f"{path} has no folders Sentences and Annotations; unpack the annotations.zip of "
            "Flickr30k Entities there."
        )
    known = {file.stem for file in (folder / "Sentences").glob("*.txt")}
    stems = (Path(image).stem for image in images)
    names = (stem if stem in known else stem.partition("_")[0] for stem in stems)
    per_image = [_read_sentences(folder, name, unit) if name in known else [] for name in names]
    if not any(sentence.phrases for image in per_image for sentence in image):
        raise InputError(
            f"{path} has no boxes for these images, such as {images[0]}; it is for Flickr8k and "
            "Flickr30k, under their own file names."
        )
    return per_image


def _read_sentences(folder: Path, name: str, unit: str) -> list[Sentence]:
    boxes = _read_boxes(folder / "Annotations" / f"{name}.xml")
    file = folder / "Sentences" / f"{name}.txt"
    sentences = []
    for line in read_text(file, "").content.splitlines():
        before, *parts = _PHRASE.split(line)
        if any("/EN#" in part for part in (before, *parts)):
            raise InputError(f"{file} has a phrase that is not like [/EN#1/kind words]; repair it.")
        words = caption_tokens(before, unit)
        phrases = []
        for entity, inside, after in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            start = len(words)
            words += caption_tokens(inside, unit)
            if entity in boxes and len(words) > start:
                phrases.append(Phrase(range(start, len(words)), boxes[entity]))
            words += caption_tokens(after, unit)
        sentences.append(Sentence(words, phrases))
    return sentences


def _read_boxes(file: Path) -> dict[str, Boxes]:
    """Reads an image's boxes, grouped by entity id. A box may belong to several entities.

    The file's pixel coordinates start at 1 and include both ends.
    """
    by_entity: dict[str, list[list[float]]] = {}
    try:
        root = ElementTree.parse(file)
        width, height = (float(root.findtext(f"size/{x}", "")) for x in ("width", "height"))
        for element in root.iterfind("object[bndbox]"):
            left, top, right, bottom = (float(element.findtext(f"bndbox/{x}", "")) for x in _SIDES)
            box = [(left - 1) / width, (top - 1) / height, right / width, bottom / height]
            for name in element.iterfind("name"):
                by_entity.setdefault((name.text or "").strip(), []).append(box)
    except (OSError, ElementTree.ParseError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"{file} is missing or damaged ({error}); restore it.") from error
    return {entity: np.array(boxes) for entity, boxes in by_entity.items()}
