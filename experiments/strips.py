"""Writes a folder of rendered 4:1 strips with a labels.csv, to try the `reader` config on.

python -m experiments.strips FOLDER [--count=3000] [--tests=0]
"""

import argparse
import csv
import string
from pathlib import Path

import numpy as np
from PIL import Image

from cond_attention.data.pixels.crops import Box, crop
from cond_attention.reading.datasets.rendered import render

_FIRST_TEST = 10**9


def strip(rng: np.random.Generator) -> tuple[Image.Image, str]:
    """Eight capitals and digits, in one of 17 fonts, placed off centre."""
    text = "".join(rng.choice(list(string.ascii_uppercase + string.digits), 8))
    image, box = render(text, rng)
    width, height = box.width * rng.uniform(0.85, 1.05), box.height * rng.uniform(0.95, 1.3)
    left = box.left + (box.width - width) / 2 + box.width * rng.uniform(-0.04, 0.04)
    top = box.top + (box.height - height) / 2 + rng.uniform(-2, 2)
    return crop(image, Box(left, top, width, height), "box").resize((192, 48)), text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--count", type=int, default=3000)
    parser.add_argument("--tests", type=int, default=0, help="a test split, alike for any count")
    args = parser.parse_args()
    if args.folder.exists():
        parser.error(f"{args.folder} exists; name a new folder.")
    args.folder.mkdir(parents=True)
    with (args.folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "text", "split"][: 3 if args.tests else 2])
        for index in (*range(args.count), *range(_FIRST_TEST, _FIRST_TEST + args.tests)):
            image, text = strip(np.random.default_rng(index))
            image.save(args.folder / f"{index}.png")
            split = ["train" if index < _FIRST_TEST else "test"] if args.tests else []
            table.writerow([f"{index}.png", text, *split])


if __name__ == "__main__":
    main()
