"""The fonts and words for synthetic text. docs/text.md describes the folder that holds them."""

import collections
import csv
import functools
import itertools
from collections.abc import Iterable
from pathlib import Path
from random import Random

from cond_attention.errors import InputError
from cond_attention.reading.synthetic.typefaces import (
    DottedTypeface,
    OutlineTypeface,
    SegmentTypeface,
    Typeface,
)

Row = dict[str, str]
_DOT_SHAPES = 4  # How many ways of printing each bitmap font has.
_SEGMENT_DISPLAYS = 500
_UNLISTED_FONT_KINDS = ("script", "symbol", "icon")  # Their characters are outside the alphabet.


class _Lottery:
    """The rows of a table, which are sampled in proportion to their `share` column."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self._weights = list(itertools.accumulate(float(row["share"]) for row in rows))

    def draw(self, rng: Random) -> Row:
        return rng.choices(self.rows, cum_weights=self._weights)[0]


class Corpus:
    """Typefaces and words of several kinds. A kind that the folder lacks is replaced by any."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            fonts, words = (
                list(csv.DictReader((folder / name).read_text("utf-8-sig").splitlines()))
                for name in ("fonts.csv", "words.csv")
            )
            self._fonts = _by_kind(fonts)
            self._words = _by_kind(words)
            latin_fonts = [row for row in fonts if row.get("kind") not in _UNLISTED_FONT_KINDS]
            self._any_font = _Lottery(latin_fonts)
            self._any_word = _Lottery(words)
        except (OSError, KeyError, ValueError) as error:
            raise InputError(
                f"data.corpus: {folder} needs the fonts.csv and words.csv that "
                f"`python -m experiments.text_corpus` writes ({error!r})."
            ) from error
        # The words of each language other than English have its two-letter code as their kind.
        self.languages = sorted(kind for kind in self._words if len(kind) == 2) or [""]

    def has_fonts(self, kind: str) -> bool:
        return kind in self._fonts

    def typeface(self, rng: Random, kind: str = "") -> Typeface:
        if kind == "segments" and not (self.has_fonts(kind) and rng.random() < 0.25):
            return _segment_typeface(rng.randrange(_SEGMENT_DISPLAYS))
        row = self._fonts.get(kind, self._any_font).draw(rng)
        size = int(row.get("size") or 0)
        dot_shape = rng.randrange(_DOT_SHAPES) if size else 0
        return _font_typeface(self._folder, row["file"], row["characters"], size, dot_shape)

    def word(self, rng: Random, kind: str = "") -> str:
        return self._words.get(kind, self._any_word).draw(rng)["word"]

    @property
    def words_by_frequency(self) -> list[str]:
        """The English words, from the most common to the rarest."""
        rows = self._words.get("english", self._any_word).rows
        return [row["word"] for row in sorted(rows, key=lambda row: -float(row["share"]))]


def _by_kind(rows: Iterable[Row]) -> dict[str, _Lottery]:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[row.get("kind", "")].append(row)
    return {kind: _Lottery(group) for kind, group in groups.items()}


@functools.cache
def _font_typeface(folder: Path, file: str, characters: str, size: int, dot_shape: int) -> Typeface:
    if size:
        return DottedTypeface(folder / file, characters, size, dot_shape)
    return OutlineTypeface(folder / file, characters)


_segment_typeface = functools.cache(SegmentTypeface)


@functools.cache
def open_corpus(folder: str) -> Corpus:
    return Corpus(Path(folder).expanduser())
