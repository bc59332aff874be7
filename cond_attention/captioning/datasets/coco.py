"""Captions in COCO's formats: Karpathy's split file, and annotation files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cond_attention.captioning.datasets.coco_files import captions_by_image, image_id
from cond_attention.data.fetching.archives import unpacked
from cond_attention.data.records import Record
from cond_attention.data.splits import Listing
from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage.files import read_json

KARPATHY_SPLITS = {"train": "train", "restval": "train", "val": "validation", "test": "test"}
KARPATHY_ARCHIVE = "caption_datasets.zip"
# Many copies of train2014.zip have this file cut short (karpathy/neuraltalk2, issue 4).
DAMAGED_AS_PUBLISHED = "COCO_train2014_000000167126.jpg"


def with_skip_reason(record: Record) -> Record:
    known = os.path.basename(record.name) == DAMAGED_AS_PUBLISHED
    return record._replace(skip_reason=", as in many copies of COCO") if known else record


def find_listing(path: Path) -> Listing | None:
    if path.is_file():
        return _read(path, path.parent) if path.suffix.lower() == ".json" else None
    if karpathy := _first(path, "dataset_coco.json", "*/dataset_coco.json", "dataset*.json"):
        return _read(karpathy, path)
    if (path / KARPATHY_ARCHIVE).is_file():
        return _read(unpacked(path / KARPATHY_ARCHIVE) / "dataset_coco.json", path)
    if train := _first(path, "annotations/captions_train*.json"):
        note(
            f"{path} has no dataset_coco.json, so this is not the Karpathy split: COCO's "
            "validation images are the test set, and validation is taken from training."
        )
        test = train.with_name(train.name.replace("train", "val"))
        files = {"train": train, "test": test} if test.exists() else {"": train}
        return [  # The two folders may use the same file names.
            (split, record._replace(name=os.path.relpath(record.origin, path)))
            for split, file in files.items()
            for _, record in _read(file, path)
        ]
    found = [
        f for f in (*path.glob("*.json"), *path.glob("annotations/*.json")) if f.name[0] != "."
    ]
    found = [file for file in found if file.name.startswith("captions")] or found
    if len(found) > 1:
        names = ", ".join(sorted(file.name for file in found)[:10])
        raise InputError(f"{path} has several JSON files ({names}); give the path of one.")
    return _read(found[0], path) if found else None


def _first(folder: Path, *patterns: str) -> Path | None:
    return next((file for pattern in patterns for file in sorted(folder.glob(pattern))), None)


def _read(file: Path, root: Path) -> Listing:
    # Karpathy's tokens would be most of the memory, and we make our own.
    stored = read_json(file, lambda entry: {k: v for k, v in entry.items() if k != "tokens"})
    try:
        if any("sentences" in image for image in stored["images"][:1]):
            return _karpathy(stored["images"], root)
        return _annotations(stored, file, root)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file} is neither a COCO captions file nor a Karpathy split file ({error!r}); "
            "check its 'images' list."
        ) from error


def _karpathy(images: list[dict[str, Any]], root: Path) -> Listing:
    names: dict[str, list[str]] = {}
    for image in images:
        names.setdefault(image.get("filepath", ""), []).append(image["filename"])
    folders = {part: _image_folder(root, part, files) for part, files in names.items()}
    listing = []
    for image in images:
        name, part = image["filename"], image.get("filepath", "")
        captions = tuple(sentence["raw"] for sentence in image["sentences"])
        path = os.path.join(folders[part], name)
        record = Record(name, captions, None, path, image_id(image.get("cocoid", name)))
        listing.append((KARPATHY_SPLITS[image["split"]], record))
    return listing


def _annotations(stored: dict[str, Any], file: Path, root: Path) -> Listing:
    captions = captions_by_image(stored.get("annotations", []), file)
    names = {}
    for image in stored["images"]:
        if (key := image_id(image["id"])) in names:
            raise InputError(f"{file} lists image id {key!r} twice; remove one.")
        names[key] = image["file_name"].replace("\\", "/")
    # captions_val2014.json describes val2014/, and image_info_test2014.json test2014/.
    folder = _image_folder(root, file.stem.rpartition("_")[2], list(names.values()))
    return [
        ("", Record(name, tuple(captions.get(key, ())), None, os.path.join(folder, name), key))
        for key, name in names.items()
    ]


def _image_folder(root: Path, part: str, names: Iterable[str]) -> Path:
    """The first of the usual places that has any of the images."""
    for base in (root, root.parent):
        for folder in (base / part, base / "images" / part, base / "images", base):
            if any((folder / name).exists() for name in names):
                return folder
        if (base / f"{part}.zip").is_file():
            return unpacked(base / f"{part}.zip")
    return root / part  # Preparation names the missing files.
