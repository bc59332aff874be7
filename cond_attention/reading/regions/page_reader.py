"""The predictor that reads every text in an image: a crop, a screenshot, a page or a photo."""

import functools
import heapq
import math
from collections.abc import Iterable, Sequence
from typing import Any

from PIL import Image

from cond_attention.data.pixels.crops import Box, Size
from cond_attention.engine.predictor import (
    Answer,
    Decoded,
    Entries,
    Located,
    Predictor,
    Request,
    Search,
    Usage,
)
from cond_attention.layers.shapes import Images
from cond_attention.reading import boxes
from cond_attention.reading.decoding.constraints import describe_limits
from cond_attention.reading.lines.reader import LineReader
from cond_attention.reading.locating.two_parts import TwoParts
from cond_attention.reading.regions.candidates import (
    SURE,
    is_crop,
    is_small,
    read_candidates,
    text_and_confidence,
    texts_among,
)
from cond_attention.reading.regions.cutting import with_margin
from cond_attention.reading.regions.finder import Finder
from cond_attention.reading.regions.matching import fitting_readings
from cond_attention.reading.regions.pages import PageDetails, Reading, empty_page, in_lines, joined


class PageReader(TwoParts):
    """Finds the regions of an image with a `Finder`, and reads each with a `LineReader`.

    An image that is a crop of one text is read whole, as one region.
    """

    reader: LineReader

    def __init__(self, finder: Finder, reader: LineReader) -> None:
        self.finder = finder
        super().__init__(finder, reader)

    def usage(self) -> Usage:
        limits = describe_limits(tuple(self.spec.vocabulary), self.reader.max_length)
        return self.reader.usage()._replace(
            hint=f"Give it a crop, a screenshot, a page or a photo. In each line it reads {limits}"
        )

    def module_inputs(self, inputs: Sequence[Image.Image]) -> Images:
        return self.reader.module_inputs(list(map(self.reader.preprocess, inputs)))

    def with_constraint(self, pattern: str | None, lexicon: Entries | None) -> "PageReader":
        return PageReader(self.finder, self.reader.with_constraint(pattern, lexicon))

    def for_crops(self) -> Predictor:
        return self.reader

    def for_export(self) -> dict[float, Predictor]:
        return self.reader.for_export()

    def run(self, inputs: Iterable[Image.Image], pad_to: int = 0) -> list[Decoded]:
        return list(map(self._read, inputs))

    def _read(self, image: Image.Image) -> Decoded:
        reader = self.reader
        # A page is seldom read whole, since its regions usually show that it is no crop.
        whole = functools.cache(lambda: reader.unconstrained([reader.preprocess(image)])[0])

        def confidence() -> float:
            return text_and_confidence(whole(), reader)[1] if whole().length else 0.0

        if is_small(image.size) and confidence() >= SURE:
            return self._of_crop(reader.with_constraint_applied(whole()))
        candidates = read_candidates(image, self.finder.find(image), reader)
        texts = texts_among(candidates)
        if is_crop(image.size, confidence, texts):
            return self._of_crop(reader.with_constraint_applied(whole()))
        if not texts:
            chances = (x.probability * x.confidence for x in candidates if x.text)
            return empty_page(whole(), math.prod(1 - chance for chance in chances))
        if self.config.locator.single and not reader.is_constrained:
            texts = [max(texts, key=lambda x: x.probability * x.confidence)]
        lines = in_lines([x.reading for x in texts])
        page = joined([[x.finished(reader) for x in line] for line in lines], image.size, reader)
        if not reader.is_constrained:
            return page
        if fitting := fitting_readings(image, lines, reader):
            return joined(in_lines(fitting), image.size, reader)
        return empty_page(whole(), 0.0, unconstrained=self.answer(page)[:2])

    def _of_crop(self, decoded: Decoded) -> Decoded:
        text = self.reader.answer(decoded).text
        details = PageDetails(text, (), decoded.details.unconstrained, whole=decoded)
        return decoded._replace(details=details)

    def search(self, request: Request) -> Search:
        of_region = self.reader.alternatives(request)

        def with_alternatives(page: Decoded) -> list[Decoded]:
            """Lists the next best texts, each of which differs from the best in one region."""
            if whole := page.details.whole:
                return [page, *map(self._of_crop, of_region(whole)[1:])]
            least_sure = heapq.nsmallest(
                request.top - 1, page.details.readings, key=lambda x: x.decoded.log_p.sum()
            )
            others = [
                self._with_other_text(page, reading, other)
                for reading in least_sure
                for other in of_region(reading.decoded)[1:]
            ]
            return [page, *heapq.nlargest(request.top - 1, others, key=lambda x: x.log_p.sum())]

        return lambda inputs: list(map(with_alternatives, self.run(inputs)))

    def _with_other_text(self, page: Decoded, reading: Reading, other: Decoded) -> Decoded:
        changed = reading._replace(decoded=other)
        lines = [[changed if x is reading else x for x in line] for line in page.details.lines]
        return joined(lines, None, self.reader)

    def tokens(self, decoded: Decoded) -> list[str]:
        is_of_page = isinstance(decoded.details, PageDetails)
        return list(decoded.details.text) if is_of_page else self.reader.tokens(decoded)

    def answer(self, decoded: Decoded, size: Size | None = None) -> Answer:
        answer = super().answer(decoded, size)._replace(unconstrained=decoded.details.unconstrained)
        regions = [
            (self.reader.answer(x.decoded).text, x.corners.tolist())
            for x in self.regions(decoded, size or (1, 1))
        ]
        return answer._replace(regions=regions)

    def location(self, decoded: Decoded, size: Size) -> tuple[Box, Any] | None:
        """Returns the box around the text and each character's point, if there is one region."""
        readings = decoded.details.readings
        if len(readings) != 1 or not readings[0].decoded.attention:
            return None
        [(rectangle, _, reading)] = readings
        window = with_margin(rectangle)
        area = Box(-window.length / 2, -window.height / 2, window.length, window.height)
        offsets = boxes.points(reading.attention, reading.length, area).view(complex)
        points = window.centre + window.direction * offsets
        return boxes.clip_to_image(Box.around(rectangle.corners), size), points.view(float)

    def regions(self, decoded: Decoded, size: Size) -> list[Located]:
        if whole := decoded.details.whole:
            return self.reader.regions(whole, size)
        return [
            Located(x.rectangle.corners.clip(0, size), x.decoded, x.crop)
            for x in decoded.details.readings
        ]
