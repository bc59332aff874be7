"""The image files that `predict`'s arguments name, and the names of their attention pictures."""

import glob
import itertools
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cond_attention.data.pixels.images import find_images
from cond_attention.storage.files import absolute

_ENDING = ".attention.png"


class ImageFile(NamedTuple):
    path: Path
    inside: Path  # Below the folder that the user named, or only its name if it was named itself.


def image_files(arguments: Sequence[str], out: Path | None) -> tuple[list[ImageFile], list[str]]:
    """Returns the files, less the pictures drawn into `out`, and any problems."""
    files, problems = [], []

    def is_drawn(file: Path) -> bool:
        return bool(out and file.name.endswith(_ENDING) and absolute(file).is_relative_to(out))

    for path in (Path(argument).expanduser() for argument in arguments):
        if path.is_dir():
            inner = itertools.filterfalse(is_drawn, find_images(path))
            found = [ImageFile(file, file.relative_to(path)) for file in inner]
        else:  # The shells of Windows leave * and ? to the program.
            matches = [] if path.exists() else list(map(Path, sorted(glob.glob(str(path)))))
            found = [ImageFile(file, Path(file.name)) for file in matches or [path]]
        if not found:
            problems.append(f"{path} holds no images; give another folder.")
        files += found
    return files, problems


class PictureNames:
    """Gives each picture its image's subfolder, and never gives two images the same name."""

    def __init__(self, files: Sequence[ImageFile]) -> None:
        self._inside = dict(files)
        whole = {path: Path(os.path.abspath(path)).parts for path in self._inside}
        if len(set(self._inside.values())) < len(set(whole.values())):  # As for `a/1.png b/1.png`.
            shared = len(os.path.commonprefix([parts[:-1] for parts in whole.values()])) or 1
            self._inside = {path: Path(*parts[shared:]) for path, parts in whole.items()}
        self._uses: Counter[str] = Counter()

    def take(self, file: Path, page: int | None) -> Path:
        inside = self._inside[file]
        short = os.fsencode(inside.stem)[:215].decode(errors="ignore")  # A name has 255 bytes.
        name = wanted = str(inside.parent / (short + f".page{page}" * bool(page)))
        while self._uses[name.casefold()]:  # As for a.png and a.jpg.
            self._uses[wanted.casefold()] += 1
            name = f"{wanted}-{self._uses[wanted.casefold()]}"
        self._uses[name.casefold()] += 1
        return Path(name + _ENDING)
