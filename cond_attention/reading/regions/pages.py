"""Reads the regions of an image, and joins their readings into one result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from cond_attention.data.pixels.crops import Size
from cond_attention.engine.predictor import Decoded
from cond_attention.reading.lines.reader import LineReader
from cond_attention.reading.regions.cutting import cut_rectangle, with_margin
from cond_attention.reading.regions.maps import Rectangle
from cond_attention.reading.regions.order import reading_order

_GRID_SIDE = 48  # The maps of a whole image have this many cells along its longer side.


class Reading(NamedTuple):
    """A region, with the crop that was read and the reader's result."""

    rectangle: Rectangle  # Its direction is that in which the text reads.
    crop: Image.Image
    decoded: Decoded

    @classmethod
    def upright(cls, rectangle: Rectangle, crop: Image.Image, decoded: Decoded) -> "Reading":
        """Turns the rectangle, the crop and the maps as the reader turned the crop."""
        turn = decoded.details.turn
        maps = {name: np.rot90(x, turn, axes=(1, 2)) for name, x in decoded.attention.items()}
        decoded = decoded._replace(attention=maps, details=decoded.details._replace(turn=0))
        return cls(rectangle.turned(turn), crop.rotate(90 * turn, expand=True), decoded)

    def finished(self, reader: LineReader) -> "Reading":
        return self._replace(decoded=reader.finished(self.decoded))

    def constrained(self, reader: LineReader) -> "Reading":
        return self._replace(decoded=reader.with_constraint_applied(self.decoded))


class PageDetails(NamedTuple):
    """A page reader's own part of a result, which is kept in `Decoded.details`."""

    text: str
    lines: Sequence[Sequence[Reading]] = ()
    unconstrained: tuple[str, float] | None = None  # As in `Answer`.
    whole: Decoded | None = None  # The reader's result, if the image was read whole as a crop.

    @property
    def readings(self) -> list[Reading]:
        return [reading for line in self.lines for reading in line]


def read_regions(
    image: Image.Image, regions: Sequence[Rectangle], reader: LineReader, turning: bool = False
) -> list[Reading]:
    """Reads each region along its direction, or with `turning` in whichever way reads best."""
    crops = [cut_rectangle(image, with_margin(region)) for region in regions]
    as_cut = [(crop, 0) for crop in crops]
    results = reader.unconstrained(crops) if turning else reader.read_turned(as_cut)
    return list(map(Reading.upright, regions, crops, results))


def in_lines(readings: Sequence[Reading]) -> list[list[Reading]]:
    order = reading_order([reading.rectangle for reading in readings])
    return [[readings[index] for index in line] for line in order]


def empty_page(
    whole: Decoded, confidence: float, unconstrained: tuple[str, float] | None = None
) -> Decoded:
    """Returns a result with no text. Its maps are those of `whole`, the image read as one crop."""
    log_p = np.log([max(confidence, 1e-30)])
    return Decoded(np.zeros(0, int), log_p, 0, whole.attention, PageDetails("", (), unconstrained))


def joined(lines: Sequence[Sequence[Reading]], size: Size | None, reader: LineReader) -> Decoded:
    """Returns one result for all the regions, with attention maps if the image's size is given.

    The step that ended a region's text becomes the space or the line break after it.
    """
    readings = [reading for line in lines for reading in line]
    text = "\n".join(
        " ".join(reader.join(reader.tokens(x.decoded)) for x in line) for line in lines
    )
    log_p = []
    attention: dict[str, list[np.ndarray]] = {}
    for rectangle, _, decoded in readings:
        length = int(decoded.length)
        log_p.append(np.r_[decoded.log_p[:length], decoded.log_p[length:].sum()])
        if not size:
            continue
        for name, maps in decoded.attention.items():
            steps = maps[np.arange(length + 1).clip(max=len(maps) - 1)]
            attention.setdefault(name, []).append(_over_image(steps, with_margin(rectangle), size))
    maps = {name: np.concatenate(parts) for name, parts in attention.items()}
    return Decoded(
        np.zeros(0, int), np.concatenate(log_p), len(text), maps, PageDetails(text, lines)
    )


def _over_image(
    maps: Float[np.ndarray, "steps h w"], window: Rectangle, size: Size
) -> Float[np.ndarray, "steps rows columns"]:
    """Adds up maps that cover a window, in the cells of a grid over the whole image."""
    columns, rows = (max(round(_GRID_SIDE * side / max(size)), 4) for side in size)
    _, height, width = maps.shape
    y, x = np.mgrid[:height, :width] + 0.5
    offsets = (x / width - 0.5) * window.length + 1j * (y / height - 0.5) * window.height
    points = (window.centre + window.direction * offsets).ravel()
    column = (points.real / size[0] * columns).astype(int).clip(0, columns - 1)
    row = (points.imag / size[1] * rows).astype(int).clip(0, rows - 1)
    cells, cell_of_point = np.unique(row * columns + column, return_inverse=True)
    grid = np.zeros((len(maps), rows * columns), np.float32)
    grid[:, cells] = (
        maps.reshape(len(maps), -1) @ np.eye(len(cells), dtype=np.float32)[cell_of_point]
    )
    return grid.reshape(len(maps), rows, columns)
