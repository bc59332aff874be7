"""Reads the regions that the finder proposes, and decides from their readings which are text."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from cond_attention.data.pixels.crops import Size
from cond_attention.engine.predictor import Decoded
from cond_attention.reading.alphabet import UNKNOWN
from cond_attention.reading.lines.reader import LineReader
from cond_attention.reading.regions.cutting import readable_pieces
from cond_attention.reading.regions.order import main_direction
from cond_attention.reading.regions.pages import Reading, read_regions
from cond_attention.reading.regions.searching import Found

SURE = 0.5  # A reading with this confidence is taken at its word.
_CROP_SIDE = 64  # An image whose shorter side is at most this long is usually a crop of one line.
_MAIN_TEXT_SHARE = 0.3  # The text of a crop takes at least this share of the image's shorter side.
# A region is text if the finder's probability, times that of a typical character, is over these.
_MIN_SCORE, _MIN_SHORT_SCORE = 0.55, 0.7
_MIN_UNREADABLE_PROBABILITY = 0.88  # A line in another script has only the finder to vouch for it.
_AGAINST_PAGE_ODDS = 0.3  # A reading that runs against the page's direction counts for this much.


class Candidate(NamedTuple):
    """A region that has been read."""

    reading: Reading
    probability: float  # The finder's.
    text: str
    confidence: float

    @classmethod
    def of(cls, reading: Reading, probability: float, reader: LineReader) -> "Candidate":
        return cls(reading, probability, *text_and_confidence(reading.decoded, reader))

    @property
    def typical_probability(self) -> float:
        """The geometric mean of the probabilities of the characters and of the end."""
        return float(np.exp(self.reading.decoded.log_p.sum() / (len(self.text) + 1)))

    @property
    def is_short(self) -> bool:
        return len(self.text) < 3

    @property
    def is_text(self) -> bool:
        """Whether the region is worth reporting. A short text needs more evidence."""
        if not self.text.strip(UNKNOWN + " "):
            return not self.is_short and self.probability > _MIN_UNREADABLE_PROBABILITY
        score = self.probability * self.typical_probability
        return score > (_MIN_SHORT_SCORE if self.is_short else _MIN_SCORE)

    def is_short_text_among(self, heights: Float[np.ndarray, " texts"]) -> bool:
        """Returns whether this is a clear short text, about as high as one of the image's texts.

        The finder is unsure of a character that stands alone, as a digit in a table does.
        """
        ratios = heights / self.reading.rectangle.height
        is_clear = self.is_short and self.text.isalnum() and self.confidence > SURE
        return is_clear and bool(((ratios > 0.7) & (ratios < 1.6)).any())

    @property
    def evidence(self) -> float:
        """Roughly how many characters the region adds to the result, if doubt counts against it."""
        return len(self.text.replace(" ", "")) * self.typical_probability**3


def text_and_confidence(decoded: Decoded, reader: LineReader) -> tuple[str, float]:
    return reader.answer(reader.finished(decoded))[:2]


def read_candidates(image: Image.Image, found: Found, reader: LineReader) -> list[Candidate]:
    """Reads the regions, all of them the same way up unless they are plainly not."""
    found = [(piece, p) for region, p in found for piece in readable_pieces(image, region)]
    readings = read_regions(image, [region for region, _ in found], reader, turning=True)
    candidates = [Candidate.of(x, p, reader) for x, (_, p) in zip(readings, found, strict=True)]
    sure = [x.reading.rectangle for x in candidates if not x.is_short and x.confidence > SURE]
    if not sure:
        return candidates
    direction = main_direction(sure)

    def along_page(candidate: Candidate) -> Candidate:
        region = candidate.reading.rectangle
        turns = round(np.angle(region.direction / direction) / (np.pi / 2))
        is_short = region.length < 1.5 * region.height
        if abs(turns) != 2 and not (turns and is_short):
            return candidate
        [reading] = read_regions(image, [region.turned(-turns)], reader)
        turned = Candidate.of(reading, candidate.probability, reader)
        is_plausible = turned.confidence > _AGAINST_PAGE_ODDS * candidate.confidence
        return turned if is_plausible else candidate

    return list(map(along_page, candidates))


def texts_among(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Returns the candidates that are text. Where some lie in another, the better reading stays."""
    heights = np.array([x.reading.rectangle.height for x in candidates if x.is_text])
    texts = [x for x in candidates if x.is_text or x.is_short_text_among(heights)]
    texts.sort(key=lambda x: x.reading.rectangle.area)
    centres = np.array([x.reading.rectangle.centre for x in texts])
    evidence = np.array([x.evidence for x in texts])
    is_kept = np.zeros(len(texts), bool)
    for index, candidate in enumerate(texts):
        is_inside = is_kept & candidate.reading.rectangle.contains(centres)
        if not is_inside.any() or evidence[index] > evidence[is_inside].sum():
            is_kept[is_inside], is_kept[index] = False, True
    return [text for text, stays in zip(texts, is_kept, strict=True) if stays]


def is_small(size: Size) -> bool:
    return min(size) <= _CROP_SIDE


def is_crop(size: Size, confidence: Callable[[], float], texts: Sequence[Candidate]) -> bool:
    """Returns whether an image is a crop of one text, and so is best read whole.

    `confidence` reads the whole image, and returns the confidence in its text, or 0 if it has none.
    """
    if not texts:
        return is_small(size) or confidence() >= 0.9
    main = max(texts, key=lambda x: x.reading.rectangle.area)
    if main.reading.rectangle.height < _MAIN_TEXT_SHARE * min(size) or not confidence():
        return False
    has_others = any(
        x is not main and x.reading.rectangle.is_inside(size) and x.confidence > SURE for x in texts
    )
    return not has_others and confidence() >= 0.8 * main.confidence
