"""Finds the image files that `predict`'s arguments name, and names their attention pictures."""

import glob
import importlib.util
import itertools
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cond_attention.data.pixels.images import find_images
from cond_attention.storage.files import absolute

_PICTURE_SUFFIX = ".attention.png"


class ImageFile(NamedTuple):
    path: Path
    # The path from the folder that the user named, or just the name if the user named the file.
    relative_path: Path


def image_files(
    arguments: Sequence[str], picture_folder: Path | None
) -> tuple[list[ImageFile], list[str]]:
    """Returns the image files that the arguments name, and a message for each empty folder.

    When a folder is searched, any attention pictures under `picture_folder` are left out.
    """
    files = []
    problems = []
    # A folder's PDF files are read if they can be. One that is named is an error if it cannot.
    pdf_suffix = [".pdf"] if importlib.util.find_spec("pypdfium2") else []

    def is_attention_picture(file: Path) -> bool:
        return bool(
            picture_folder
            and file.name.endswith(_PICTURE_SUFFIX)
            and absolute(file).is_relative_to(picture_folder)
        )

    for path in (Path(argument).expanduser() for argument in arguments):
        if path.is_dir():
            images = itertools.filterfalse(is_attention_picture, find_images(path, pdf_suffix))
            argument_files = [ImageFile(file, file.relative_to(path)) for file in images]
        else:  # Windows shells do not expand * and ?, so the program must.
            matches = [] if path.exists() else list(map(Path, sorted(glob.glob(str(path)))))
            argument_files = [ImageFile(file, Path(file.name)) for file in matches or [path]]
        if not argument_files:
            problems.append(f"{path} holds no images; give another folder.")
        files += argument_files
    return files, problems


class PictureNames:
    """Gives each image's attention picture a unique name, in the same subfolder as the image."""

    def __init__(self, files: Sequence[ImageFile]) -> None:
        self._relative_paths = dict(files)
        absolute_parts = {path: Path(os.path.abspath(path)).parts for path in self._relative_paths}
        # If two files have the same relative path, as in `a/1.png b/1.png`, every path is taken
        # relative to the folder that all the files have in common.
        if len(set(self._relative_paths.values())) < len(set(absolute_parts.values())):
            folders = [parts[:-1] for parts in absolute_parts.values()]
            common_depth = len(os.path.commonprefix(folders)) or 1
            self._relative_paths = {
                path: Path(*parts[common_depth:]) for path, parts in absolute_parts.items()
            }
        self._use_counts: Counter[str] = Counter()

    def take(self, file: Path, page: int | None) -> Path:
        """Reserves and returns the relative path of the picture for a file or one page of it."""
        relative_path = self._relative_paths[file]
        # A file name is limited to 255 bytes, which must include the suffixes.
        stem = os.fsencode(relative_path.stem)[:215].decode(errors="ignore")
        page_suffix = f".page{page}" if page else ""
        base_name = str(relative_path.parent / (stem + page_suffix))
        name = base_name
        while self._use_counts[name.casefold()]:  # For example, a.png and a.jpg have the same stem.
            self._use_counts[base_name.casefold()] += 1
            name = f"{base_name}-{self._use_counts[base_name.casefold()]}"
        self._use_counts[name.casefold()] += 1
        return Path(name + _PICTURE_SUFFIX)
