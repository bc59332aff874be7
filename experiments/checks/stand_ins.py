"""Writes archives with the layouts and counts of SVHN and COCO, from a few synthetic images."""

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
    """Writes SVHN's digitStruct.mat, with an entry for each image.

    As in MATLAB's files, an image with one digit has its values stored directly, and an image with
    several has references to them.
    """
    with h5py.File(path, "w", userblock_size=512) as file:
        refs_group = file.create_group("#refs#").id
        object_ids = itertools.count()

        def write_column(group: Any, name: str, values: Sequence[Any], dtype: Any) -> Any:
            """Writes the values as a dataset, and returns a reference to it.

            An empty name is replaced by a unique one. This uses h5py's faster low-level API,
            because the full data set needs three million calls.
            """
            column = np.array(values, dtype)[:, None]
            hdf5_type = h5py.h5t.py_create(dtype, logical=True)
            space = h5py.h5s.create_simple(column.shape)
            name = name or f"{next(object_ids):x}"
            dataset = h5py.h5d.create(group, name.encode(), hdf5_type, space)
            dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, column)
            return h5py.h5r.create(dataset, b".", h5py.h5r.OBJECT)

        names, boxes = [], []
        for number, digits in enumerate(entries, start=1):
            names.append(write_column(refs_group, "", [*map(ord, f"{number}.png")], np.uint16))
            group = h5py.h5g.create(refs_group, f"{next(object_ids):x}".encode())
            fields = ("label", "left", "top", "width", "height")
            for field, values in zip(fields, zip(*digits, strict=True), strict=True):
                if len(values) == 1:
                    write_column(group, field, values, float)
                else:
                    references = [write_column(refs_group, "", [v], float) for v in values]
                    write_column(group, field, references, h5py.ref_dtype)
            boxes.append(h5py.h5r.create(group, b".", h5py.h5r.OBJECT))
        struct_group = file.create_group("digitStruct").id
        write_column(struct_group, "name", names, h5py.ref_dtype)
        write_column(struct_group, "bbox", boxes, h5py.ref_dtype)


def write_svhn(folder: Path, share: float) -> None:
    """Writes SVHN's three archives, with `share` of the real number of images."""
    rng = np.random.default_rng(0)
    samples = []
    for _ in range(200):
        record: Any = house_number("", rng)
        [text] = record.texts
        left, top, width, height = record.box
        digit_width = width / len(text)
        digits = [
            (int(digit) or 10, left + i * digit_width, top, digit_width, height)  # 0 has label 10.
            for i, digit in enumerate(text)
        ]
        samples.append((_encode(record.image, "PNG"), np.rint(digits).tolist()))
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
            entries = (digits for _, digits in progress(f"Writing {part}", chosen))
            write_digit_struct(Path(labels.name), entries)
            tar.add(labels.name, f"{part}/digitStruct.mat")


def photos(count: int) -> list[bytes]:
    """Returns 640x480 JPEG files, with enough noise to make each about 160 kB, as in COCO."""
    rng = np.random.default_rng(0)
    files = []
    for _ in range(count):
        rendered: Any = scene("", rng).image
        pixels = np.asarray(rendered.resize((640, 480))) - 30 + rng.normal(0, 17, (480, 640, 1))
        picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        files.append(_encode(picture, "JPEG", quality=92))
    return files


def write_coco(folder: Path, share: float) -> None:
    """Writes COCO's archives and Karpathy's splits, with `share` of the real number of images.

    One image file is truncated, as in the real data. Each image has five captions, whose words
    roughly follow Zipf's law.
    """
    rng = np.random.default_rng(0)
    files = photos(32)
    images = []
    words = ["".join(letters) for letters in rng.choice(list("aeiouhlnrst"), (28_000, 4))]
    splits = [split for split, count in COCO.items() for _ in range(round(count * share))]
    with (
        zipfile.ZipFile(folder / "train2014.zip", "w") as train,
        zipfile.ZipFile(folder / "val2014.zip", "w") as val,
    ):
        for index, split in enumerate(progress("Writing COCO", splits)):
            part, archive = ("train2014", train) if split == "train" else ("val2014", val)
            # The IDs count up from that of the damaged file, so that the first image is that file.
            coco_id = int(DAMAGED_AS_PUBLISHED[-16:-4]) + index
            name = f"COCO_{part}_{coco_id:012}.jpg"
            content = files[index % len(files)]
            damaged = name == DAMAGED_AS_PUBLISHED
            archive.writestr(f"{part}/{name}", content[:20_000] if damaged else content)
            sentences = []
            for sentence_id in range(5 * index, 5 * index + 5):
                ranks = len(words) ** rng.random(7 + rng.geometric(1 / 3.5)) ** 2
                tokens = [words[int(rank) - 1] for rank in ranks]
                raw = " ".join(tokens).capitalize() + "."
                sentences.append(
                    {"tokens": tokens, "raw": raw, "imgid": index, "sentid": sentence_id}
                )
            image = {"filepath": part, "filename": name, "imgid": index, "cocoid": coco_id}
            sentence_ids = [sentence["sentid"] for sentence in sentences]
            images.append(image | {"split": split, "sentids": sentence_ids, "sentences": sentences})
    with zipfile.ZipFile(folder / "caption_datasets.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("dataset_coco.json", json.dumps({"images": images, "dataset": "coco"}))


def _encode(picture: Image.Image, file_format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, file_format, **options)
    return file.getvalue()
