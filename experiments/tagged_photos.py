"""Sorts photos of ImageNet's classes into a subfolder for each everyday thing, in two halves.

    python -m experiments.tagged_photos IMAGENET_CLASSES OUT

The photos have their class in their name, as in n01484850_great_white_shark.JPEG. A photo's tag is
the longest ending of that name which is an attribute word, here "shark". Other photos are left out.
OUT/train is for `cond-attention propose --tags`. OUT/validation measures how many things a
captioner names. No tag is in both halves.
"""

import argparse
import shutil
import zlib
from collections.abc import Container
from pathlib import Path

import cond_attention
from cond_attention.captioning.attributes import attribute_words
from cond_attention.data.pixels.images import find_images


def tag_of(photo: Path, known: Container[str]) -> str | None:
    _, *words = photo.stem.lower().split("_")
    endings = (" ".join(words[start:]) for start in range(len(words)))
    return next((ending for ending in endings if ending in known), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    known = set(attribute_words(cond_attention.get_config("captions")))
    for photo in find_images(args.photos):
        if tag := tag_of(photo, known):
            half = "validation" if zlib.crc32(tag.encode()) % 2 else "train"
            folder = args.out / half / tag
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, folder)


if __name__ == "__main__":
    main()
