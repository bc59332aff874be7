"""The fonts and words for synthetic text. docs/text.md describes the folder that holds them."""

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
CAPITAL_HEIGHT = 28  # In pixels. Every typeface is scaled to this height.


class Glyph(NamedTuple):
    """A rendered character, cropped to its visible pixels."""

    mask: Image.Image
    left: int  # The mask's offset from the pen position, which is on the baseline.
    top: int
    advance: float  # How far the pen moves after this character.


def draw_glyph(font: ImageFont.FreeTypeFont, character: str) -> Glyph:
    left, top, right, bottom = map(int, font.getbbox(character, anchor="ls"))
    mask = Image.new("L", (right - left + 1, bottom - top + 1))
    ImageDraw.Draw(mask).text((-left, -top), character, 255, font, "ls")
    ink = mask.getbbox() or (0, 0, 1, 1)
    return Glyph(mask.crop(ink), left + ink[0], top + ink[1], font.getlength(character))


class Typeface:
    """A font file and the characters that it can render. Its glyphs are cached on first use."""

    def __init__(self, path: Path, characters: str) -> None:
        self.path = path
        self.characters = frozenset(characters + " ")
        self.glyph = functools.cache(lambda character: draw_glyph(self._font, character))

    @functools.cached_property
    def _font(self) -> ImageFont.FreeTypeFont:
        """Loads the font at the size that makes an H about `CAPITAL_HEIGHT` pixels tall."""
        font = ImageFont.truetype(self.path, 100, layout_engine=ImageFont.Layout.BASIC)
        height = draw_glyph(font, "H" if "H" in self.characters else "h").mask.height
        return font.font_variant(size=100 * CAPITAL_HEIGHT / max(height, 25))

    def renderable_text(self, text: str) -> str:
        """Returns the text with each unsupported character in its other case, or else removed."""
        cased = (c if c in self.characters else c.swapcase() for c in text)
        return " ".join("".join(c for c in cased if c in self.characters).split())


class Corpus:
    """Typefaces and words, which are sampled in proportion to their `share` columns."""

    def __init__(self, folder: Path) -> None:
        try:
            fonts, words = (
                list(csv.DictReader((folder / name).read_text("utf-8-sig").splitlines()))
                for name in ("fonts.csv", "words.csv")
            )
            self._typefaces = [Typeface(folder / row["file"], row["characters"]) for row in fonts]
            self._words = [row["word"] for row in words]
            by_frequency = sorted(words, key=lambda row: -float(row["share"]))
            self.words_by_frequency = [row["word"] for row in by_frequency]
            self._typeface_weights = _cumulative_weights(fonts)
            self._word_weights = _cumulative_weights(words)
        except (OSError, KeyError, ValueError) as error:
            raise InputError(
                f"data.corpus: {folder} needs the fonts.csv and words.csv that "
                f"`python -m experiments.text_corpus` writes ({error!r})."
            ) from error

    def typeface(self, rng: random.Random) -> Typeface:
        return rng.choices(self._typefaces, cum_weights=self._typeface_weights)[0]

    def word(self, rng: random.Random) -> str:
        return rng.choices(self._words, cum_weights=self._word_weights)[0]


def _cumulative_weights(rows: list[dict[str, str]]) -> list[float]:
    return list(itertools.accumulate(float(row["share"]) for row in rows))


@functools.cache
def open_corpus(folder: str) -> Corpus:
    return Corpus(Path(folder).expanduser())
