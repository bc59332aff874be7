"""Reads captions in COCO's formats: Karpathy's split file, and annotation files."""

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
# This file is truncated in many copies of train2014.zip (karpathy/neuraltalk2, issue 4).
DAMAGED_AS_PUBLISHED = "COCO_train2014_000000167126.jpg"


def with_skip_reason(record: Record) -> Record:
    """Marks COCO's known damaged image, so that it is skipped if it cannot be read."""
    is_damaged = os.path.basename(record.name) == DAMAGED_AS_PUBLISHED
    return record._replace(skip_reason=", as in many copies of COCO") if is_damaged else record


def find_listing(path: Path) -> Listing | None:
    """Returns the (split, record) pairs of a JSON file or a folder, or None if there is no JSON.

    In a folder, it prefers Karpathy's split file, then COCO's own training annotations, and then
    any single JSON file.
    """
    if path.is_file():
        return _read_listing(path, path.parent) if path.suffix.lower() == ".json" else None
    if karpathy := _first_match(path, "dataset_coco.json", "*/dataset_coco.json", "dataset*.json"):
        return _read_listing(karpathy, path)
    if (path / KARPATHY_ARCHIVE).is_file():
        return _read_listing(unpacked(path / KARPATHY_ARCHIVE) / "dataset_coco.json", path)
    if train := _first_match(path, "annotations/captions_train*.json"):
        note(
            f"{path} has no dataset_coco.json, so this is not the Karpathy split: COCO's "
            "validation images are the test set, and validation is taken from training."
        )
        test = train.with_name(train.name.replace("train", "val"))
        files = {"train": train, "test": test} if test.exists() else {"": train}
        return [  # The names include the folder, as the two folders may share file names.
            (split, record._replace(name=os.path.relpath(record.origin, path)))
            for split, file in files.items()
            for _, record in _read_listing(file, path)
        ]
    json_files = (*path.glob("*.json"), *path.glob("annotations/*.json"))
    candidates = [file for file in json_files if file.name[0] != "."]
    candidates = [file for file in candidates if file.name.startswith("captions")] or candidates
    if len(candidates) > 1:
        names = ", ".join(sorted(file.name for file in candidates)[:10])
        raise InputError(f"{path} has several JSON files ({names}); give the path of one.")
    return _read_listing(candidates[0], path) if candidates else None


def _first_match(folder: Path, *patterns: str) -> Path | None:
    return next((file for pattern in patterns for file in sorted(folder.glob(pattern))), None)


def _read_listing(file: Path, root: Path) -> Listing:
    """Reads a Karpathy split file or a COCO annotation file, whose images are near `root`."""
    # Karpathy's tokens are dropped: they would take most of the memory, and we tokenise anyway.
    document = read_json(file, lambda entry: {k: v for k, v in entry.items() if k != "tokens"})
    try:
        if any("sentences" in image for image in document["images"][:1]):
            return _karpathy_listing(document["images"], root)
        return _annotation_listing(document, file, root)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file} is neither a COCO captions file nor a Karpathy split file ({error!r}); "
            "check its 'images' list."
        ) from error


def _karpathy_listing(images: list[dict[str, Any]], root: Path) -> Listing:
    names: dict[str, list[str]] = {}
    for image in images:
        names.setdefault(image.get("filepath", ""), []).append(image["filename"])
    folders = {part: _image_folder(root, part, files) for part, files in names.items()}
    listing = []
    for image in images:
        name = image["filename"]
        part = image.get("filepath", "")
        captions = tuple(sentence["raw"] for sentence in image["sentences"])
        path = os.path.join(folders[part], name)
        record = Record(name, captions, None, path, image_id(image.get("cocoid", name)))
        listing.append((KARPATHY_SPLITS[image["split"]], record))
    return listing


def _annotation_listing(document: dict[str, Any], file: Path, root: Path) -> Listing:
    captions = captions_by_image(document.get("annotations", []), file)
    names = {}
    for image in document["images"]:
        key = image_id(image["id"])
        if key in names:
            raise InputError(f"{file} lists image id {key!r} twice; remove one.")
        names[key] = image["file_name"].replace("\\", "/")
    # captions_val2014.json describes val2014/, and image_info_test2014.json test2014/.
    folder = _image_folder(root, file.stem.rpartition("_")[2], list(names.values()))
    return [
        ("", Record(name, tuple(captions.get(key, ())), None, os.path.join(folder, name), key))
        for key, name in names.items()
    ]


def _image_folder(root: Path, part: str, names: Iterable[str]) -> Path:
    """Returns the first of the usual folders that has any of the images, or an unpacked archive."""
    for base in (root, root.parent):
        for folder in (base / part, base / "images" / part, base / "images", base):
            if any((folder / name).exists() for name in names):
                return folder
        if (base / f"{part}.zip").is_file():
            return unpacked(base / f"{part}.zip")
    return root / part  # Data preparation will report the missing files.
