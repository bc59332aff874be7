"""Writes a folder of synthetic 4:1 text images and a labels.csv, to try the `reader` config on.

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

_FIRST_TEST_SEED = (
    10**9
)  # Far above the training seeds, so that --count never changes a test image.


def strip(rng: np.random.Generator) -> tuple[Image.Image, str]:
    """Renders eight random capitals and digits off centre, and returns the image and its text."""
    text = "".join(rng.choice(list(string.ascii_uppercase + string.digits), 8))
    image, box = render(text, rng)
    width = box.width * rng.uniform(0.85, 1.05)
    height = box.height * rng.uniform(0.95, 1.3)
    left = box.left + (box.width - width) / 2 + box.width * rng.uniform(-0.04, 0.04)
    top = box.top + (box.height - height) / 2 + rng.uniform(-2, 2)
    return crop(image, Box(left, top, width, height), "box").resize((192, 48)), text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--count", type=int, default=3000)
    parser.add_argument(
        "--tests",
        type=int,
        default=0,
        help="the number of test images, which are the same for any --count",
    )
    args = parser.parse_args()
    if args.folder.exists():
        parser.error(f"{args.folder} exists; name a new folder.")
    args.folder.mkdir(parents=True)
    with (args.folder / "labels.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["file", "text", "split"] if args.tests else ["file", "text"])
        for seed in (*range(args.count), *range(_FIRST_TEST_SEED, _FIRST_TEST_SEED + args.tests)):
            image, text = strip(np.random.default_rng(seed))
            image.save(args.folder / f"{seed}.png")
            row = [f"{seed}.png", text]
            if args.tests:
                row.append("train" if seed < _FIRST_TEST_SEED else "test")
            writer.writerow(row)


if __name__ == "__main__":
    main()
