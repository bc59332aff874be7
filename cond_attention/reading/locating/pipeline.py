"""Reads whole photos: a locator finds the text, and a reader reads its crop."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from PIL import Image

from cond_attention.data.pixels.crops import Box, Size
from cond_attention.engine.predictor import (
    Answer,
    CropAndResize,
    Decoded,
    Entries,
    Located,
    Request,
    Search,
    Usage,
    trimmed,
)
from cond_attention.layers.shapes import Images
from cond_attention.reading import boxes
from cond_attention.reading.locating.locators import Locator, Region, text_box_or
from cond_attention.reading.locating.photos import (
    HostPhotos,
    Photos,
    TracedPhoto,
    batches_by_pixels,
)
from cond_attention.reading.locating.two_parts import TwoParts
from cond_attention.reading.reader import Reader, one_region, text_location


class Pipeline(TwoParts):
    """Finds one text in a photo with a locator, and reads its crop with a reader."""

    def __init__(self, locator: Locator, reader: Reader) -> None:
        self.locator = locator
        super().__init__(locator.model, reader)

    def usage(self) -> Usage:
        return self.reader.usage()

    def module_inputs(self, inputs: Sequence[Image.Image]) -> Images:
        crops = [self.located_crops(photos) for photos in batches_by_pixels(inputs, 0)]
        return self.reader.module_inputs([crop for batch in crops for crop in batch])

    def located_crops(self, photos: HostPhotos) -> Any:
        """Returns the reader's pixels for the region that the locator first proposes."""
        windows = [region.window for region in self.locator.locate(photos)]
        return photos.crops(windows, self.config.data)

    def run(self, inputs: Iterable[Image.Image], pad_to: int = 0) -> list[Decoded]:
        batches = batches_by_pixels(inputs, pad_to)
        return [decoded for photos in batches for decoded in self._read(photos)]

    def decode_for_export(self, crop: CropAndResize, size: Size) -> Decoded:
        [decoded] = self._read(TracedPhoto(crop, size))
        return decoded

    def _read(self, photos: Photos) -> list[Decoded]:
        """Reads each photo's region and then a closer one, and keeps the more confident reading."""
        regions = self.locator.locate(photos)
        first = self._read_regions(photos, regions)
        text_boxes = [
            text_box_or(region.box, self, decoded, size)
            for region, decoded, size in zip(regions, first, photos.sizes, strict=True)
        ]
        second = self._read_regions(photos, self.locator.refine(photos, regions, text_boxes))
        return list(map(more_confident, first, second))

    def _read_regions(self, photos: Photos, regions: Sequence[Region]) -> list[Decoded]:
        """Reads each region's window, and records the region in the result's details."""
        readings = photos.apply(self.reader, [region.window for region in regions])
        return [
            decoded._replace(details=decoded.details._replace(region=region))
            for decoded, region in zip(readings, regions, strict=True)
        ]

    def search(self, request: Request) -> Search:
        with_alternatives = self.reader.alternatives(request)
        return lambda inputs: list(map(with_alternatives, self.run(inputs)))

    def with_constraint(self, pattern: str | None, lexicon: Entries | None) -> "Pipeline":
        return Pipeline(self.locator, self.reader.with_constraint(pattern, lexicon))

    def tokens(self, decoded: Decoded) -> list[str]:
        return self.reader.tokens(decoded)

    def answer(self, decoded: Decoded, size: Size | None = None) -> Answer:
        answer = super().answer(decoded, size)
        return answer._replace(
            first_text=self.locator.own_text(decoded.details.region),
            unconstrained=decoded.details.unconstrained,
        )

    def location(self, decoded: Decoded, size: Size) -> tuple[Box, boxes.Points] | None:
        text_box = functools.partial(self.locator.text_box, decoded.details.region)
        return text_location(self, decoded, size, text_box)

    def regions(self, decoded: Decoded, size: Size) -> list[Located]:
        return one_region(self, decoded, size)

    def attended_area(self, decoded: Decoded, size: Size) -> Box:
        return trimmed(decoded.details.region.window, self.config.data)


def more_confident(first: Decoded, second: Decoded) -> Decoded:
    """Returns the reading with the higher probability, or the first if they are equal."""
    return boxes.select(second.log_p.sum() > first.log_p.sum(), second, first)
