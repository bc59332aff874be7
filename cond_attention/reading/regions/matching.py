"""Finds the parts of a page that fit a pattern or a lexicon, such as a date after "Date:"."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from cond_attention.reading.lines.reader import LineReader
from cond_attention.reading.regions.cutting import with_margin
from cond_attention.reading.regions.maps import Rectangle
from cond_attention.reading.regions.pages import Reading, read_regions

Logits = Float[np.ndarray, "steps classes"]
_MAX_WORDS = 9  # An account number may be printed in this many groups.
_MAX_GAP = 2.5  # Regions that are this many heights apart, or fewer, may hold one text.
_BREAKS = " :#=;()"  # A text that fits may begin or end at these.


class Word(NamedTuple):
    """A word of a line, with the reader's output for it."""

    rectangle: Rectangle
    logits: Logits  # For its characters.
    after: Logits  # For the one step that follows it.


def fitting_readings(
    image: Image.Image, lines: Sequence[Sequence[Reading]], reader: LineReader
) -> list[Reading]:
    """Returns the regions, or runs of words, that fit the reader's constraint, each read again."""
    parts: list[Rectangle] = []
    for line in lines:
        words = [word for reading in line for word in _words_of(reading, reader)]
        parts += fitting_parts(words, reader.fits)
    readings = [x.constrained(reader) for x in read_regions(image, parts, reader)]
    return [x for x in readings if not x.decoded.details.unconstrained]


def _words_of(reading: Reading, reader: LineReader) -> list[Word]:
    """Splits a region at the places where the reader saw a space or the like."""
    region, _, decoded = reading
    text = reader.answer(decoded).text
    space = reader.certain(" ")  # This stands in for the step after the last word.
    logits = decoded.details.logits
    maps = next(iter(decoded.attention.values()), None)
    if maps is None:  # Without attention, the words' places are not known.
        return [Word(region, logits[: len(text)], space)]
    weights = maps.sum(axis=1) ** 2
    columns = (np.arange(weights.shape[1]) + 0.5) / weights.shape[1] - 0.5
    places = weights @ columns / weights.sum(axis=1) * with_margin(region).length
    breaks = [-1, *(i for i, c in enumerate(text) if c in _BREAKS), len(text)]
    words = []
    for before, after in itertools.pairwise(breaks):
        # The window of a word has a margin, so the word itself starts a little after the break.
        start = places[before] + 0.3 * region.height if before >= 0 else -region.length / 2
        end = places[after] - 0.25 * region.height if after < len(text) else region.length / 2
        if after > before + 1:
            centre = region.centre + region.direction * (start + end) / 2
            rectangle = region._replace(centre=centre, length=max(end - start, 0.3 * region.height))
            following = logits[after : after + 1] if after < len(text) else space
            words.append(Word(rectangle, logits[before + 1 : after], following))
    return words


def fitting_parts(words: Sequence[Word], fits: Callable[[Logits], bool]) -> Iterator[Rectangle]:
    """Yields the rectangle of each longest run of words that fits, from the left."""
    start = 0
    while start < len(words):
        stop = start + 1
        limit = min(start + _MAX_WORDS, len(words))
        while stop < limit and _are_near(words[stop - 1], words[stop]):
            stop += 1
        runs = (words[start:end] for end in range(stop, start, -1))
        run = next((run for run in runs if fits(_joined_logits(run))), ())
        if run:
            yield Rectangle.around([word.rectangle for word in run])
        start += len(run) or 1


def _are_near(first: Word, second: Word) -> bool:
    a, b = first.rectangle, second.rectangle
    gap = abs(b.centre - a.centre) - (a.length + b.length) / 2
    return gap <= _MAX_GAP * a.height and 0.6 < a.height / b.height < 1.6


def _joined_logits(words: Sequence[Word]) -> Logits:
    return np.concatenate([part for word in words for part in (word.logits, word.after)][:-1])
