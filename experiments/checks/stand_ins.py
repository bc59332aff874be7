"""Archives with the layouts and counts of SVHN and COCO, made from a few drawn images."""

import io
import itertools
import json
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from PIL import Image

from cond_attention.captioning.datasets.coco import DAMAGED_AS_PUBLISHED
from cond_attention.captioning.datasets.scenes import scene
from cond_attention.reading.datasets.rendered import house_number
from cond_attention.runtime.console import progress

SVHN = {"train": 33_402, "extra": 202_353, "test": 13_068}
COCO = {"train": 82_783, "restval": 30_504, "val": 5000, "test": 5000}
Digit = Sequence[float]  # Label, left, top, width, height.


def write_digit_struct(path: Path, entries: Iterable[Sequence[Digit]]) -> None:
    """As MATLAB does: one digit's values are stored plainly, and several as references."""
    with h5py.File(path, "w", userblock_size=512) as file:
        store, numbers = file.create_group("#refs#").id, itertools.count()

        def keep(group: Any, name: str, values: Sequence[Any], dtype: Any) -> Any:
            """In h5py's low-level calls, for there are three million of these."""
            column = np.array(values, dtype)[:, None]
            kind, space = (
                h5py.h5t.py_create(dtype, logical=True),
                h5py.h5s.create_simple(column.shape),
            )
            dataset = h5py.h5d.create(group, (name or f"{next(numbers):x}").encode(), kind, space)
            dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, column)
            return h5py.h5r.create(dataset, b".", h5py.h5r.OBJECT)

        names, boxes = [], []
        for number, digits in enumerate(entries, start=1):
            names.append(keep(store, "", [*map(ord, f"{number}.png")], np.uint16))
            group = h5py.h5g.create(store, f"{next(numbers):x}".encode())
            fields = ("label", "left", "top", "width", "height")
            for field, values in zip(fields, zip(*digits, strict=True), strict=True):
                if len(values) == 1:
                    keep(group, field, values, float)
                else:
                    keep(
                        group, field, [keep(store, "", [v], float) for v in values], h5py.ref_dtype
                    )
            boxes.append(h5py.h5r.create(group, b".", h5py.h5r.OBJECT))
        top = file.create_group("digitStruct").id
        keep(top, "name", names, h5py.ref_dtype)
        keep(top, "bbox", boxes, h5py.ref_dtype)


def write_svhn(folder: Path, share: float) -> None:
    rng, samples = np.random.default_rng(0), []
    for _ in range(200):
        number: Any = house_number("", rng)
        [text], (left, top, width, height) = number.texts, number.box
        each = width / len(text)
        digits = [(int(c) or 10, left + i * each, top, each, height) for i, c in enumerate(text)]
        samples.append((_encoded(number.image, "PNG"), np.rint(digits).tolist()))
    for part, count in SVHN.items():
        chosen = [samples[i] for i in rng.integers(len(samples), size=round(count * share))]
        with (
            tarfile.open(folder / f"{part}.tar.gz", "w:gz", compresslevel=1) as tar,
            tempfile.NamedTemporaryFile(dir=folder) as labels,
        ):
            for index, (content, _) in enumerate(chosen, start=1):
                member = tarfile.TarInfo(f"{part}/{index}.png")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
            write_digit_struct(
                Path(labels.name), (d for _, d in progress(f"Writing {part}", chosen))
            )
            tar.add(labels.name, f"{part}/digitStruct.mat")


def photos(count: int) -> list[bytes]:
    """JPEG files of 640x480 pixels, with enough grain to take COCO's 160 kB."""
    rng, files = np.random.default_rng(0), []
    for _ in range(count):
        drawn: Any = scene("", rng).image
        pixels = np.asarray(drawn.resize((640, 480))) - 30 + rng.normal(0, 17, (480, 640, 1))
        picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        files.append(_encoded(picture, "JPEG", quality=92))
    return files


def write_coco(folder: Path, share: float) -> None:
    """With the one file that is cut short, and five captions an image in words by Zipf's law."""
    rng, files, images = np.random.default_rng(0), photos(32), []
    words = ["".join(letters) for letters in rng.choice(list("aeiouhlnrst"), (28_000, 4))]
    splits = [split for split, count in COCO.items() for _ in range(round(count * share))]
    with (
        zipfile.ZipFile(folder / "train2014.zip", "w") as train,
        zipfile.ZipFile(folder / "val2014.zip", "w") as val,
    ):
        for index, split in enumerate(progress("Writing COCO", splits)):
            part, archive = ("train2014", train) if split == "train" else ("val2014", val)
            number = int(DAMAGED_AS_PUBLISHED[-16:-4]) + index
            name, content = f"COCO_{part}_{number:012}.jpg", files[index % len(files)]
            damaged = name == DAMAGED_AS_PUBLISHED
            archive.writestr(f"{part}/{name}", content[:20_000] if damaged else content)
            sentences = []
            for key in range(5 * index, 5 * index + 5):
                ranks = len(words) ** rng.random(7 + rng.geometric(1 / 3.5)) ** 2
                tokens = [words[int(rank) - 1] for rank in ranks]
                raw = " ".join(tokens).capitalize() + "."
                sentences.append({"tokens": tokens, "raw": raw, "imgid": index, "sentid": key})
            image = {"filepath": part, "filename": name, "imgid": index, "cocoid": number}
            keys = [sentence["sentid"] for sentence in sentences]
            images.append(image | {"split": split, "sentids": keys, "sentences": sentences})
    with zipfile.ZipFile(folder / "caption_datasets.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("dataset_coco.json", json.dumps({"images": images, "dataset": "coco"}))


def _encoded(picture: Image.Image, kind: str, **options: Any) -> bytes:
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()
