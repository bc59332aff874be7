"""A picture of some examples of each split, as a model is given them."""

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

_MARK = "A contact sheet from cond-attention"
_WIDTH, _GAP, _LINE, _ROWS = 1400, 12, 21, {"train": 4, "validation": 1, "test": 2}


class ContactSheet(Output):
    def __init__(self, name: PathLike) -> None:
        if not str(name).lower().endswith((".png", ".jpg", ".jpeg")):
            raise InputError(f"{name} names no format for a sheet; end it with .png or .jpg.")
        super().__init__(name, "contact sheet", _is_sheet)
        self._name = name

    def draw(self, splits: Mapping[str, Split], crop: str, size: Size) -> None:
        zoom = min(max(320 // size[0], 1), _WIDTH // 2 / size[0])
        shown = round(size[0] * zoom), max(round(size[1] * zoom), 1)
        width = max(shown[0], 260)
        columns, bands = _WIDTH // (width + _GAP) or 1, []
        for name, split in splits.items():
            cards = []
            for record in spaced(split, columns * _ROWS[name]):
                with contextlib.suppress(InputError):  # The summary names it.
                    seen = Image.fromarray(to_pixels(record.picture(crop), size[1], size[0]))
                    cards.append(_card(record, seen.resize(shown, Image.Resampling.NEAREST), width))
            title = f"{name}: {len(cards)} of {split.size}, at {size[1]}x{size[0]} pixels"
            bands += [[lettering(title, size=18, bold=True)]] * bool(cards)
            bands += [cards[start : start + columns] for start in range(0, len(cards), columns)]
        heights = [max(x.height for x in band) + _GAP for band in bands]
        sheet = Image.new("RGB", (_GAP + columns * (width + _GAP), _GAP + sum(heights)), "white")
        for row, band in enumerate(bands):
            for column, card in enumerate(band):
                sheet.paste(card, (_GAP + column * (width + _GAP), _GAP + sum(heights[:row])))
        (info := PngImagePlugin.PngInfo()).add_text("comment", _MARK)
        self.write(encoded(sheet, self._name, pnginfo=info, comment=_MARK, quality=92))


def spaced(split: Split, count: int) -> Iterator[Record]:
    """From all over the split. Only the pieces that hold one are read, and only up to it."""
    wanted = np.unique(np.linspace(0, split.size, count, endpoint=False).astype(int))
    for piece in split.pieces:
        if own := set(wanted[(wanted >= 0) & (wanted < piece.size)].tolist()):
            records = zip(range(max(own) + 1), piece.records(), strict=False)
            yield from (record for index, record in records if index in own)
        wanted -= piece.size


def _card(record: Record, picture: Image.Image, width: int) -> Image.Image:
    lines = [lettering(line) for line in _wrapped(next(iter(record.texts), ""), width)]
    lines.append(lettering(record.name[-40:], size=11).point(lambda grey: 110 + grey * 145 // 255))
    card = Image.new("RGB", (width, picture.height + _LINE * len(lines)), "white")
    card.paste(picture)
    for index, line in enumerate(lines):
        card.paste(line, (0, picture.height + 2 + _LINE * index))
    return card


def _wrapped(text: str, width: int) -> list[str]:
    letters = len(text) * width * 0.9 / lettering(text[:1000]).width
    return textwrap.wrap(one_line(text), max(int(letters), 3), max_lines=4, placeholder="...")


def _is_sheet(content: bytes) -> bool:
    with contextlib.suppress(Exception), Image.open(io.BytesIO(content)) as image:
        return image.info.get("comment") in (_MARK, _MARK.encode())
    return False
