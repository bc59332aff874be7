"""PyTorch's DataLoader on our photos, with a worker on each core. It is spared the captions."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8
from PIL import Image
from torch.utils import data

from experiments.benchmark.side import Side

Given = dict[str, Any]


class Photos(data.Dataset[np.ndarray]):
    """Decodes and resizes each file as it is asked for, unless it has them all in a NumPy file."""

    def __init__(self, given: Given, resized: Path | None = None) -> None:
        self._given, self._resized = given, resized

    def __len__(self) -> int:
        return len(self._given["files"]) * self._given["passes"]

    @functools.cached_property
    def _mapped(self) -> UInt8[np.ndarray, "count side side 3"]:
        return np.load(str(self._resized), mmap_mode="c")

    def __getitem__(self, index: int) -> UInt8[np.ndarray, "side side 3"]:
        files, side = self._given["files"], self._given["side"]
        if self._resized:
            return self._mapped[index % len(files)]
        with Image.open(files[index % len(files)]) as image:
            return np.array(image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR))


def _work(given: Given, ways: dict[str, Photos]) -> Side:
    def run(loader: Any) -> int:
        return sum(map(len, loader))

    options = {"shuffle": True, "num_workers": given["cores"], "persistent_workers": True}
    runs: Any = {
        name: functools.partial(run, data.DataLoader(photos, given["batch_size"], **options))
        for name, photos in ways.items()
    }
    return Side(runs, lambda: {"pixels": 1.0 * np.stack([Photos(given)[i] for i in (0, 1)])})


def decoding(given: Given) -> Side:
    return _work(given, {"DataLoader": Photos(given)})


def training(given: Given) -> Side:
    resized, photos = Path(given["files"][0]).with_name("resized.npy"), Photos(given)
    np.save(resized, np.stack([photos[index] for index in range(len(given["files"]))]))
    return _work(given, {"DataLoader": photos, "from resized pixels": Photos(given, resized)})
