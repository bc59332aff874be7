"""The fonts and words that text is drawn with. docs/text.md describes their folder."""

import csv
import functools
import itertools
import random
import string
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from cond_attention.errors import InputError

ALPHABET = string.digits + string.ascii_letters + string.punctuation + " "
CAPITAL = 28  # The height of a capital, in pixels.


class Glyph(NamedTuple):
    mask: Image.Image
    left: int  # From the pen, which is on the baseline.
    top: int
    advance: float


def draw_glyph(font: ImageFont.FreeTypeFont, character: str) -> Glyph:
    left, top, right, bottom = map(int, font.getbbox(character, anchor="ls"))
    mask = Image.new("L", (right - left + 1, bottom - top + 1))
    ImageDraw.Draw(mask).text((-left, -top), character, 255, font, "ls")
    ink = mask.getbbox() or (0, 0, 1, 1)
    return Glyph(mask.crop(ink), left + ink[0], top + ink[1], font.getlength(character))


class Typeface:
    def __init__(self, path: Path, characters: str) -> None:
        self.path, self.characters = path, frozenset(characters + " ")
        self.glyph = functools.cache(lambda character: draw_glyph(self._font, character))

    @functools.cached_property
    def _font(self) -> ImageFont.FreeTypeFont:
        font = ImageFont.truetype(self.path, 100, layout_engine=ImageFont.Layout.BASIC)
        tall = draw_glyph(font, "H" if "H" in self.characters else "h").mask.height
        return font.font_variant(size=100 * CAPITAL / max(tall, 25))

    def spelt(self, text: str) -> str:
        """In the case that it has, and without the characters that it lacks."""
        cased = (c if c in self.characters else c.swapcase() for c in text)
        return " ".join("".join(c for c in cased if c in self.characters).split())


class Corpus:
    def __init__(self, folder: Path) -> None:
        try:
            fonts, words = (
                list(csv.DictReader((folder / name).read_text("utf-8-sig").splitlines()))
                for name in ("fonts.csv", "words.csv")
            )
            self._faces = [Typeface(folder / row["file"], row["characters"]) for row in fonts]
            self._words = [row["word"] for row in words]
            self.commonest = [x["word"] for x in sorted(words, key=lambda x: -float(x["share"]))]
            self._face_sums, self._word_sums = (
                list(itertools.accumulate(float(row["share"]) for row in rows))
                for rows in (fonts, words)
            )
        except (OSError, KeyError, ValueError) as error:
            raise InputError(
                f"data.corpus: {folder} needs the fonts.csv and words.csv that "
                f"`python -m experiments.text_corpus` writes ({error!r})."
            ) from error

    def typeface(self, rng: random.Random) -> Typeface:
        return rng.choices(self._faces, cum_weights=self._face_sums)[0]

    def word(self, rng: random.Random) -> str:
        return rng.choices(self._words, cum_weights=self._word_sums)[0]


@functools.cache
def open_corpus(folder: str) -> Corpus:
    return Corpus(Path(folder).expanduser())
