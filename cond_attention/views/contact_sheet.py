"""Draws a contact sheet: one picture with some examples of each split, as a model receives them."""

import contextlib
import io
import textwrap
from collections.abc import Iterator, Mapping

import numpy as np
from PIL import Image, PngImagePlugin

from cond_attention.data.pixels.crops import Size, to_pixels
from cond_attention.data.records import Record, Split
from cond_attention.errors import InputError
from cond_attention.runtime.console import one_line
from cond_attention.storage.files import PathLike
from cond_attention.storage.outputs import Output
from cond_attention.views.lettering import lettering
from cond_attention.views.pictures import encoded

_COMMENT = "A contact sheet from cond-attention"  # Stored in the file, to identify it later.
_WIDTH = 1400
_GAP = 12
_LINE_HEIGHT = 21
_ROWS_BY_SPLIT = {"train": 4, "validation": 1, "test": 2}


class ContactSheet(Output):
    """The file to which a contact sheet is written. It replaces only an earlier contact sheet."""

    def __init__(self, name: PathLike) -> None:
        if not str(name).lower().endswith((".png", ".jpg", ".jpeg")):
            raise InputError(f"{name} names no format for a sheet; end it with .png or .jpg.")
        super().__init__(name, "contact sheet", _is_sheet)
        self._name = name

    def draw(self, splits: Mapping[str, Split], crop: str, size: Size) -> None:
        """Writes the sheet, with each example cropped as `crop` says and resized to `size`."""
        zoom = min(max(320 // size[0], 1), _WIDTH // 2 / size[0])
        shown_size = round(size[0] * zoom), max(round(size[1] * zoom), 1)
        card_width = max(shown_size[0], 260)
        columns = _WIDTH // (card_width + _GAP) or 1
        rows = []  # Each row holds a title or some cards.
        for name, split in splits.items():
            cards = []
            for record in spaced(split, columns * _ROWS_BY_SPLIT[name]):
                with contextlib.suppress(InputError):  # The summary reports bad examples.
                    model_input = Image.fromarray(to_pixels(record.picture(crop), size[1], size[0]))
                    picture = model_input.resize(shown_size, Image.Resampling.NEAREST)
                    cards.append(_card(record, picture, card_width))
            title = f"{name}: {len(cards)} of {split.size}, at {size[1]}x{size[0]} pixels"
            if cards:
                rows.append([lettering(title, size=18, bold=True)])
            rows += [cards[start : start + columns] for start in range(0, len(cards), columns)]
        heights = [max(image.height for image in row) + _GAP for row in rows]
        sheet = Image.new(
            "RGB", (_GAP + columns * (card_width + _GAP), _GAP + sum(heights)), "white"
        )
        for row_index, row in enumerate(rows):
            for column, card in enumerate(row):
                sheet.paste(
                    card, (_GAP + column * (card_width + _GAP), _GAP + sum(heights[:row_index]))
                )
        info = PngImagePlugin.PngInfo()
        info.add_text("comment", _COMMENT)
        self.write(encoded(sheet, self._name, pnginfo=info, comment=_COMMENT, quality=92))


def spaced(split: Split, count: int) -> Iterator[Record]:
    """Yields up to `count` records that are evenly spaced through a split.

    Only the pieces that hold such a record are read, and each only as far as its last such record.
    """
    indices = np.unique(np.linspace(0, split.size, count, endpoint=False).astype(int))
    for piece in split.pieces:
        in_piece = set(indices[(indices >= 0) & (indices < piece.size)].tolist())
        if in_piece:
            records = zip(range(max(in_piece) + 1), piece.records(), strict=False)
            yield from (record for index, record in records if index in in_piece)
        indices -= piece.size  # Count from the start of the next piece.


def _card(record: Record, picture: Image.Image, width: int) -> Image.Image:
    """Returns an example's picture, with its first label and its name underneath."""
    lines = [lettering(line) for line in _wrapped(next(iter(record.texts), ""), width)]
    lines.append(lettering(record.name[-40:], size=11).point(lambda grey: 110 + grey * 145 // 255))
    card = Image.new("RGB", (width, picture.height + _LINE_HEIGHT * len(lines)), "white")
    card.paste(picture)
    for index, line in enumerate(lines):
        card.paste(line, (0, picture.height + 2 + _LINE_HEIGHT * index))
    return card


def _wrapped(text: str, width: int) -> list[str]:
    """Wraps text into at most four lines of about `width` pixels."""
    line_length = len(text) * width * 0.9 / lettering(text[:1000]).width
    return textwrap.wrap(one_line(text), max(int(line_length), 3), max_lines=4, placeholder="...")


def _is_sheet(content: bytes) -> bool:
    """Returns whether a file's content is a contact sheet that this package wrote."""
    with contextlib.suppress(Exception), Image.open(io.BytesIO(content)) as image:
        return image.info.get("comment") in (_COMMENT, _COMMENT.encode())
    return False
