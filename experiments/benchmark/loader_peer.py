"""The peer of the COCO input cases: PyTorch's DataLoader, with a worker on each core.

It loads the same photos as our side, but does not have to load their captions.
"""

import functools
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8
from PIL import Image
from torch.utils import data

from experiments.benchmark.side import Side

Given = dict[str, Any]  # The file names and settings that our side passes to the peer.


class Photos(data.Dataset[np.ndarray]):
    """Decodes and resizes each photo on demand, or reads it from the NumPy file `resized`."""

    def __init__(self, given: Given, resized: Path | None = None) -> None:
        self._given = given
        self._resized = resized

    def __len__(self) -> int:
        return len(self._given["files"]) * self._given["passes"]

    @functools.cached_property
    def _memory_map(self) -> UInt8[np.ndarray, "count side side 3"]:
        return np.load(str(self._resized), mmap_mode="c")

    def __getitem__(self, index: int) -> UInt8[np.ndarray, "side side 3"]:
        files, side = self._given["files"], self._given["side"]
        if self._resized:
            return self._memory_map[index % len(files)]
        with Image.open(files[index % len(files)]) as image:
            return np.array(image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR))


def _loader_side(given: Given, datasets: dict[str, Photos]) -> Side:
    """Returns a side that times one epoch of a DataLoader over each of the named data sets."""

    def run(loader: Any) -> int:
        return sum(map(len, loader))

    options = {"shuffle": True, "num_workers": given["cores"], "persistent_workers": True}
    runs: Any = {
        name: functools.partial(run, data.DataLoader(photos, given["batch_size"], **options))
        for name, photos in datasets.items()
    }
    return Side(runs, lambda: {"pixels": 1.0 * np.stack([Photos(given)[i] for i in (0, 1)])})


def decoding(given: Given) -> Side:
    """Returns the peer of `coco_decode`, which decodes every photo that it loads."""
    return _loader_side(given, {"DataLoader": Photos(given)})


def training(given: Given) -> Side:
    """Returns the peer of `coco_input`, which is timed with and without a cache of pixels."""
    resized = Path(given["files"][0]).with_name("resized.npy")
    photos = Photos(given)
    np.save(resized, np.stack([photos[index] for index in range(len(given["files"]))]))
    return _loader_side(
        given, {"DataLoader": photos, "from resized pixels": Photos(given, resized)}
    )
