"""Locators, which propose the region of a photo that a reader should read.

Their geometry runs in NumPy on the host, and in JAX when a pipeline is exported.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from ml_collections import ConfigDict

from cond_attention.data.pixels.crops import Box, Size, with_margin
from cond_attention.engine.predictor import Decoded, Predictor
from cond_attention.reading import boxes
from cond_attention.reading.locating.finder import Finder
from cond_attention.reading.locating.photos import Photos
from cond_attention.reading.reader import Reader
from cond_attention.settings.config import with_changes
from cond_attention.storage.spec import Spec


class Region(NamedTuple):
    """The part of a photo that a locator proposes, in the photo's pixels."""

    box: Box  # Where the locator takes the text to be.
    window: Box  # The crop that the reader is given, which has a margin around that box.
    locator_result: Any = None  # What the locator's model returned.


class Locator(Protocol):
    """The interface through which a pipeline finds the text in photos."""

    model: Any  # The network with its `variables`. It is a `CropModel`.

    def locate(self, photos: Photos) -> list[Region]:
        """Returns a region for each photo."""

    def refine(
        self, photos: Photos, regions: Sequence[Region], text_boxes: Sequence[Box]
    ) -> list[Region]:
        """Returns a closer region for each photo, given where the reader found its text."""

    def text_box(self, region: Region, points: boxes.Points, length: Any) -> Box:
        """Returns the best box for a text, given the reader's attention point for each step."""

    def own_text(self, region: Region) -> str | None:
        """Returns the text that the locator itself read, or None if it does not read."""


class SupervisedLocator:
    """Regresses the box with a small CNN that was trained on true boxes."""

    def __init__(self, spec: Spec) -> None:
        self.model = Finder(_locator_config(spec.config))

    def locate(self, photos: Photos) -> list[Region]:
        fractions = photos.apply(self.model, [None] * len(photos.sizes))
        return list(map(_region_around, map(_in_pixels, fractions, photos.sizes), photos.sizes))

    def refine(
        self, photos: Photos, regions: Sequence[Region], text_boxes: Sequence[Box]
    ) -> list[Region]:
        """Runs the CNN again on the surroundings of its first box, where the text is larger."""

        def surroundings(region: Region, size: Size) -> Box:
            height = region.box.height
            return Box(*map(round, _grow_with_limit(region.box, 1.5 * height, 0.6 * height, size)))

        def in_photo(fractions: Any, window: Box, size: Size) -> Region:
            window_size: Any = window.width, window.height
            box = boxes.clip_to_image(_in_pixels(fractions, window_size), window_size)
            moved = box._replace(left=box.left + window.left, top=box.top + window.top)
            return _region_around(moved, size)

        windows = list(map(surroundings, regions, photos.sizes))
        return list(map(in_photo, photos.apply(self.model, windows), windows, photos.sizes))

    def text_box(self, region: Region, points: boxes.Points, length: Any) -> Box:
        return region.box  # A trained box is more accurate than one from attention.

    def own_text(self, region: Region) -> str | None:
        return None


class AttentionLocator:
    """Reads the whole photo with a second reader, and takes the box from its attention maps."""

    def __init__(self, spec: Spec) -> None:
        self.model = Reader(spec._replace(config=_locator_config(spec.config)))

    def locate(self, photos: Photos) -> list[Region]:
        def region(decoded: Decoded, size: Size) -> Region:
            box = text_box_or(Box(0, 0, *size), self.model, decoded, size)
            # This box is rough, and may lack a character that the locator missed.
            slack = boxes.array_module(box).maximum(box.height, 0.4 * size[1]) / 2
            window = with_margin(_grow_with_limit(box, slack, slack / 2, size))
            return Region(box, window, decoded)

        readings = photos.apply(self.model, [None] * len(photos.sizes))
        return list(map(region, readings, photos.sizes))

    def refine(
        self, photos: Photos, regions: Sequence[Region], text_boxes: Sequence[Box]
    ) -> list[Region]:
        """Shrinks each window to three quarters, and centres it where the reader attended."""

        def closer(region: Region, box: Box) -> Region:
            x = (0.75 * region.window.width - box.width) / 2
            y = (0.75 * region.window.height - box.height) / 2
            return region._replace(window=Box(*map(round, boxes.grow(box, x, y))))

        return list(map(closer, regions, text_boxes))

    def text_box(self, region: Region, points: boxes.Points, length: Any) -> Box:
        """Returns the box around the points of the reader, which saw the text in more detail."""
        return boxes.box_around(points, length, region.box.height)

    def own_text(self, region: Region) -> str | None:
        return self.model.answer(region.locator_result).text


def text_box_or(default: Box, model: Predictor, decoded: Decoded, size: Size) -> Box:
    """Returns the box of the text that a model read, or the default if it has no box or no text."""
    location = model.location(decoded, size)
    return boxes.select(decoded.length > 0, location[0], default) if location else default


def _locator_config(config: ConfigDict) -> ConfigDict:
    """Returns the reader's config, set up for whole photos as `svhn_weak_att2:small` is."""
    config = with_changes(config, {"locator.boxes": True, "model.spelling": 0.0})
    config.data.update(height=config.locator.height, width=config.locator.width, trim=0)
    config.augment.update(keep_whole=True, zoom=0.1, rotate=1.5, shear=0.15)
    return config


def _in_pixels(fractions: Any, size: Any) -> Box:
    """Converts a box from fractions of an image's size to pixels."""
    return Box(*map(operator.mul, fractions, (*size, *size)))


def _region_around(box: Box, size: Size) -> Region:
    """Clips a box to the image, and returns it with a window that adds a margin."""
    box = boxes.clip_to_image(box, size)
    return Region(box, with_margin(box))


def _grow_with_limit(box: Box, x: float, y: float, size: Size) -> Box:
    """Grows a box, but not so far sideways that a tall, thin image would take gigabytes."""
    return boxes.grow(box, boxes.array_module(x, size).minimum(x, 4 * size[0]), y)
