"""Runs a model on windows of whole photos, either on the host or inside an ONNX graph.

A pipeline and its locator see photos only through `Photos`, so that one algorithm serves both.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from jaxtyping import UInt8
from ml_collections import ConfigDict
from PIL import Image

from cond_attention.data.pixels.crops import Box, Size, cut, to_pixels
from cond_attention.engine.predictor import CropAndResize

_MAX_BATCH_PIXELS = 12_000_000  # This is one photo from a phone.
Windows = Sequence[Box | None]  # One window for each photo. None stands for the whole photo.


class CropModel(Protocol):
    """A model whose input has the fixed size `config.data.height` by `config.data.width`."""

    config: ConfigDict

    def run(self, inputs: Any, pad_to: int = 0) -> list[Any]: ...

    def decode_window_for_export(self, window: Box | None, crop: CropAndResize) -> Any: ...


class Photos(Protocol):
    """A batch of photos on whose windows a model can be run."""

    sizes: Sequence[Size]

    def apply(self, model: CropModel, windows: Windows) -> list[Any]:
        """Returns the model's result for one window of each photo."""


class HostPhotos:
    """A batch of Pillow images. Each model's batch is padded to `pad_to`."""

    def __init__(self, images: Sequence[Image.Image], pad_to: int = 0) -> None:
        self._images = images
        self._pad_to = pad_to
        self.sizes: Sequence[Size] = [image.size for image in images]

    def apply(self, model: CropModel, windows: Windows) -> list[Any]:
        return model.run(self.crops(windows, model.config.data), self._pad_to)

    def crops(self, windows: Windows, data: ConfigDict) -> UInt8[np.ndarray, "photos h w 3"]:
        """Cuts a window from each photo, and resizes it to `data.height` by `data.width`."""
        pairs = zip(self._images, windows, strict=True)
        crops = (cut(image, window) if window else image for image, window in pairs)
        return np.stack([to_pixels(crop, data.height, data.width) for crop in crops])


class TracedPhoto:
    """The one photo that an ONNX graph is given."""

    def __init__(self, crop: CropAndResize, size: Size) -> None:
        self._crop = crop
        self.sizes: Sequence[Size] = [size]

    def apply(self, model: CropModel, windows: Windows) -> list[Any]:
        return [model.decode_window_for_export(window, self._crop) for window in windows]


def batches_by_pixels(images: Iterable[Image.Image], pad_to: int) -> Iterator[HostPhotos]:
    """Groups photos into batches that are cheap to hold in memory.

    If all the photos fit in one batch, it is padded to `pad_to`. If they are split, the batches are
    not padded, because they are smaller and most of the padding would be wasted work.
    """
    batch: list[Image.Image] = []
    for image in images:
        batch.append(image)
        if sum(photo.width * photo.height for photo in batch) >= _MAX_BATCH_PIXELS:
            pad_to = 0
            yield HostPhotos(batch)
            batch.clear()
    if batch:
        yield HostPhotos(batch, pad_to)
