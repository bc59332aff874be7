"""The size of a reader's input, from the shape of the images and the length of their labels."""

import contextlib
import itertools
import math
import operator
import statistics

from ml_collections import ConfigDict

from cond_attention.data.pixels.images import upright_size
from cond_attention.data.records import Split
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

_AREA = 32 * 192
_PHOTO_ASPECT = 1.85  # Photos are at most 16:9, and most crops of text are wider.
_STRETCH = 1.5  # Characters are narrow, and attention needs a few places across each.


def choose_size(config: ConfigDict, train: Split) -> None:
    """Fills in a side that is 0, and says so if the images look like whole photos."""
    data, sizes, shares, lengths = config.data, [], [], []
    for record in itertools.islice(train.records(), 0, None, max(train.size // 100, 1)):
        with contextlib.suppress(InputError):  # Preparation names the bad files.
            sizes.append(record.picture("box" if config.locator.name else data.crop).size)
            shares.append(math.prod(sizes[-1]) / math.prod(upright_size(record.image, "")))
            lengths.append(len(record.texts[0]))
    widths, heights = zip(*sizes or [(1, 1)], strict=True)
    aspect = statistics.median(map(operator.truediv, widths, heights))
    if config.model.get("column_pools"):
        width = statistics.median(widths)
        _by_characters(data, aspect, width, list(filter(None, lengths)) or [1])
    else:
        _by_area(data, _STRETCH * aspect)
    if config.locator.name:
        return
    if statistics.median(shares or [1]) < 0.2:
        note(
            "The boxes are small parts of whole photos. This reader learns from their crops, and "
            "will need crops too; --config=photo_reader also learns to find the text."
        )
    elif aspect < _PHOTO_ASPECT and (shrink := statistics.median(heights) / data.height) >= 3.5:
        note(
            f"The images look like whole photos, and are shrunk {shrink:.0f} times to "
            f"{data.height}x{data.width} pixels, where a small text cannot be read. Crop them to "
            "the text, or give each a box and use --config=photo_reader."
        )


def _by_characters(data: ConfigDict, aspect: float, width: float, lengths: list[int]) -> None:
    """Each about 22 pixels high, and from 6 to 32 wide: as wide as the images have detail for."""
    length = statistics.median(lengths)
    filled = 1.3 * aspect / length  # Of the height, if the text spans the width.
    data.height = data.height or min(max(16 * round(22 / filled / 16), 32), 64)
    detailed = 32 * round(min(32 * length, width, 256) / 32)
    legible = 32 * math.ceil(6 * max(lengths) / 32)
    data.width = data.width or max(detailed, legible, 128)


def _by_area(data: ConfigDict, aspect: float) -> None:
    def side(pixels: float) -> int:
        return max(8 * round(pixels / 8), 24)

    if not data.height:
        data.height = side(data.width / aspect if data.width else (_AREA / aspect) ** 0.5)
    data.width = data.width or side(data.height * aspect)
