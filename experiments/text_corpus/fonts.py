"""Chooses the corpus's fonts, reduces each to the characters in use, and writes fonts.csv."""

import collections
import contextlib
import csv
import logging
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from fontTools import subset
from matplotlib.ft2font import FT2Font

from cond_attention.reading.synthetic.typefaces import open_font
from cond_attention.runtime.console import progress, say
from experiments.text_corpus.font_check import UsableFont, check, known_shapes

_FONTS_PER_FAMILY = 8
# Fonts whose file names start like this pass `check`, although a few of their letters are Greek, or
# are one of hundreds that repeat the same Latin letters beside another script.
_LEFT_OUT = re.compile(r"drm|StandardSymbol|QTGreece|alfa-beta|DSEG|Noto(?!(Sans|Serif)-)")
_BITMAP_FONT = re.compile(
    r"(\d+x\d+[BO]?|10x20[bm]|cl[BR].*|ter-.*_unicode|(modd|neep|neep-alt)-iso8859-1-.*"
    r"|(helv|cour|tim)[BR]\d+|lut[BR]S\d+|termB?14)\.pcf\.gz"
)
# Most documents and screens use these typefaces, or ones with the same design.
_COMMON_FONT = re.compile(
    r"(?i)Liberation|Nimbus|texgyre(heros|termes|cursor|schola|pagella|adventor)|Carlito|Caladea"
    r"|DejaVu|tahoma|courier.?prime|FreeMono|gnutype|ipag|(roboto(-condensed|-mono)?|open-sans|inter"
    r"|archivo-narrow|libre-franklin|oswald|anton|bebas-neue|overpass|jost|barlow-condensed"
    r"|comic-neue|special-elite|cutive-mono|inconsolata)-latin"
)
_COMMON_FONT_WEIGHT = 12
_MAX_UNLISTED_CHARACTERS = 400
# The characters that are outside the alphabet: for each kind, a pattern of font files and ranges.
_OUTSIDE_THE_ALPHABET = [
    ("script", r"Liberation(Sans|Serif)-(Regular|Bold)|DejaVuSans", ["А-Я", "а-я", "Α-Ω", "α-ω"]),
    ("script", r"Noto(Sans|Naskh)Arabic-.*", ["\ufe8d-\ufef4"]),
    ("script", r"NotoSans(Hebrew|Thai|Armenian|Georgian)-.*", ["א-ת", "ก-ฮ", "Ա-Ֆ", "ა-ჰ"]),
    ("script", r"NotoSans(Devanagari|Bengali|Tamil)-.*", ["अ-ह", "অ-হ", "அ-ஹ"]),
    ("script", r"ipa[gm]p?|wqy-microhei", ["一-龥", "丈-俿", "ぁ-ヶ", "가-힣"]),
    ("symbol", r"(Liberation|Noto)(Sans|Serif)-(Regular|Bold)", ["Ạ-ỹ", "₡-₴"]),
    ("symbol", r"DejaVu(Sans|Serif)(-Bold)?", ["←-↙", "∂-∋", "√-∫", "≠-≥", "Ạ-ỹ"]),
    ("symbol", r"DejaVuSans(-Bold)?", ["☀-☒", "♠-♫", "✁-✔"]),
    ("icon", r"fontawesome-webfont|MaterialIcons-Regular", ["\ue000-\ue8ff", "\uf000-\uf1ff"]),
    ("icon", r"Symbola_hint", ["🌀-🏿", "🐀-📿", "🚀-🛅"]),
]


class FontRow(NamedTuple):
    """A row of fonts.csv."""

    file: Path
    share: float
    characters: str
    kind: str
    size: int = 0  # The only size of a bitmap font.


def gather_fonts(unpacked: Path, folder: Path) -> None:
    """Writes one copy of each usable font in `unpacked` into the corpus, with fonts.csv."""
    paths = sorted(path for path in unpacked.rglob("*.*") if not path.is_symlink())
    scalable = [path for path in paths if path.suffix.lower() in (".ttf", ".otf", ".ttc")]
    bitmaps = [path for path in paths if _BITMAP_FONT.fullmatch(path.name)]
    rows = [*_latin_fonts(scalable + bitmaps), *_other_fonts(scalable)]
    (folder / "fonts").mkdir(parents=True, exist_ok=True)
    with open(folder / "fonts.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(FontRow._fields)
        for index, row in enumerate(progress("Writing fonts", rows, unit="font")):
            name = f"fonts/{index}-{row.file.name}"
            _copy_font(row, folder / name)
            writer.writerow([name, f"{row.share:.4f}", *row[2:]])
    say(f"Kept {len(rows):,} fonts: {dict(collections.Counter(row.kind for row in rows))}")


def _latin_fonts(paths: list[Path]) -> Iterator[FontRow]:
    """Yields a row for each distinct font that passes the check."""
    known = known_shapes()
    paths = [path for path in paths if not _LEFT_OUT.match(path.name)]
    Random(0).shuffle(paths)  # Of a large family, a random few are kept.
    seen = set()
    families: dict[str, list[tuple[Path, UsableFont, int]]] = collections.defaultdict(list)
    for path in progress("Checking fonts", paths, unit="font"):
        with contextlib.suppress(OSError, RuntimeError):  # FreeType cannot render every font.
            size = _bitmap_size(path)
            name = FT2Font(str(path)).family_name.partition(" ")[0]
            family = families[f"{name} {size}"]
            if len(family) >= _FONTS_PER_FAMILY and not (size or _COMMON_FONT.match(path.name)):
                continue
            # Google's fonts all have letters in the letters' places, however unusual they look.
            font = check(path, known, size or 32, 0.2 if path.parent.name == "google" else 0.4)
            if font and font.fingerprint not in seen:
                seen.add(font.fingerprint)
                family.append((path, font, size))
    for family in families.values():
        for path, font, size in family:
            share = _share(path, font, len(family))
            yield FontRow(path, share, font.characters, "bitmap" if size else _kind(font), size)


def _bitmap_size(path: Path) -> int:
    """Returns the size at which a bitmap font opens, or 0 for a scalable font."""
    if path.suffix != ".gz":
        return 0
    for size in range(7, 35):
        with contextlib.suppress(OSError):
            return int(open_font(path, size).size)
    raise OSError(f"{path} has no usable size")


def _kind(font: UsableFont) -> str:
    is_plain = font.accuracy > 0.8 and set("Aa1.,:-") <= set(font.characters) and font.stroke < 0.24
    return ("mono" if font.is_monospaced else "body") if is_plain else "display"


def _share(path: Path, font: UsableFont, family_size: int) -> float:
    """Favours plain, heavy and common type. A large family must not crowd out the rest."""
    is_common = _COMMON_FONT.match(path.name)
    share = font.accuracy / family_size**0.5
    if path.suffix == ".gz":  # Receipts are printed in monospaced bitmap fonts.
        return share * (1 + 2 * font.is_monospaced)
    share *= _COMMON_FONT_WEIGHT if is_common else float(np.clip(font.stroke / 0.12, 0.2, 1.2))
    if "aenigma" in path.parts:  # These are hundreds of decorative fonts by one designer.
        return 0.3 * share
    if re.search("(?i)italic|oblique", path.name):
        return 0.4 * share
    return share


def _other_fonts(paths: list[Path]) -> Iterator[FontRow]:
    """Yields the rows for seven-segment digits, and for characters outside the alphabet."""
    by_name = {path.stem: path for path in paths}
    for name, path in by_name.items():
        if name.startswith(("DSEG7Classic", "DSEG7Modern")):
            yield FontRow(path, 1.0, "0123456789-.:", "segments")
    for kind, pattern, ranges in _OUTSIDE_THE_ALPHABET:
        for path in (path for name, path in by_name.items() if re.fullmatch(pattern, name)):
            available = sorted(map(chr, FT2Font(str(path)).get_charmap()))
            for span in ranges:
                found = [c for c in available if span[0] <= c <= span[-1] and c not in "₩€"]
                found = Random(0).sample(found, min(len(found), _MAX_UNLISTED_CHARACTERS))
                if found:
                    yield FontRow(path, 1.0, "".join(sorted(found)), kind)


def _copy_font(row: FontRow, target: Path) -> None:
    """Copies a font. A large one loses the glyphs and tables that the corpus does not use."""
    if row.size or row.file.stat().st_size < 90_000:
        shutil.copy(row.file, target)
        return
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    options = subset.Options(layout_features=[], hinting=False, font_number=0)
    options.drop_tables += ["GPOS", "GSUB", "GDEF", "MATH", "kern", "SVG", "COLR", "CPAL", "OS/2"]
    with contextlib.closing(subset.load_font(row.file, options)) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(text=row.characters + " ")
        subsetter.subset(font)
        subset.save_font(font, target, options)
