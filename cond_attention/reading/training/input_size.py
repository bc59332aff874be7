"""Chooses a reader's input size from the shape of the images and the length of their labels."""

import contextlib
import itertools
import math
import operator
import statistics

from ml_collections import ConfigDict

from cond_attention.data.pixels.crops import PHOTO_ASPECT
from cond_attention.data.pixels.images import upright_size
from cond_attention.data.records import Split
from cond_attention.errors import InputError
from cond_attention.runtime.console import note

_TARGET_AREA = 32 * 192  # The number of input pixels to aim for.
# Inputs are widened by this factor, because characters are narrow and attention needs a few
# columns for each.
_WIDENING = 1.5


def choose_size(config: ConfigDict, train: Split) -> None:
    """Sets `data.height` and `data.width` where they are 0, from a sample of the images.

    It also warns the user if the images look like whole photos rather than crops of text.
    """
    data = config.data
    sizes = []
    area_fractions = []
    lengths = []
    for record in itertools.islice(train.records(), 0, None, max(train.size // 100, 1)):
        with contextlib.suppress(InputError):  # Data preparation reports the bad files.
            sizes.append(record.picture("box" if config.locator.name else data.crop).size)
            area_fractions.append(math.prod(sizes[-1]) / math.prod(upright_size(record.image, "")))
            lengths.append(len(record.texts[0]))
    widths, heights = zip(*sizes or [(1, 1)], strict=True)
    aspect = statistics.median(map(operator.truediv, widths, heights))
    if config.model.get("column_pools"):
        width = statistics.median(widths)
        _size_by_characters(data, aspect, width, list(filter(None, lengths)) or [1])
    else:
        _size_by_area(data, _WIDENING * aspect)
    if config.locator.name:
        return
    shrink = statistics.median(heights) / data.height
    if statistics.median(area_fractions or [1]) < 0.2:
        note(
            "The boxes are small parts of whole photos. This reader learns from their crops, and "
            "will need crops too; --config=photo_reader also learns to find the text."
        )
    elif aspect < PHOTO_ASPECT and shrink >= 3.5:
        note(
            f"The images look like whole photos, and are shrunk {shrink:.0f} times to "
            f"{data.height}x{data.width} pixels, where a small text cannot be read. Crop them to "
            "the text, or give each a box and use --config=photo_reader."
        )


def _size_by_characters(data: ConfigDict, aspect: float, width: float, lengths: list[int]) -> None:
    """Sets the size so that a character is about 22 pixels high and 6 to 32 pixels wide.

    Within that range, the input is as wide as the images have detail for.
    """
    length = statistics.median(lengths)
    # This is the fraction of the height that the characters fill, if the text spans the width.
    filled = 1.3 * aspect / length
    data.height = data.height or min(max(16 * round(22 / filled / 16), 32), 64)
    width_for_detail = 32 * round(min(32 * length, width, 256) / 32)
    # A reader of lines widens its input for a long text.
    width_for_legibility = 0 if data.keep_aspect else 32 * math.ceil(6 * max(lengths) / 32)
    data.width = data.width or max(width_for_detail, width_for_legibility, 128)


def _size_by_area(data: ConfigDict, aspect: float) -> None:
    """Sets a missing side from the aspect ratio, aiming for `_TARGET_AREA` if both are 0."""

    def side(pixels: float) -> int:
        return max(8 * round(pixels / 8), 24)

    if not data.height:
        data.height = side(data.width / aspect if data.width else (_TARGET_AREA / aspect) ** 0.5)
    data.width = data.width or side(data.height * aspect)
