"""Gathers the fonts and words that `text` is drawn with, from Debian's packages.

    python -m experiments.text_corpus FOLDER

It needs apt-get and dpkg-deb, but not root, and downloads 0.7 GB.
docs/text.md describes the folder.
"""

import csv
import hashlib
import io
import shutil
import string
import subprocess
import sys
import tarfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageFilter, ImageFont

from cond_attention.data.fonts import font_file
from cond_attention.reading.datasets.corpus import ALPHABET, Glyph, draw_glyph
from cond_attention.reading.datasets.rendered import FONTS
from cond_attention.runtime.console import progress, say

PACKAGES = Path(__file__).with_name("text_packages.txt")
# SCOWL's lists, from the commonest words to rare ones and names, and how often each is drawn.
WORD_LISTS = {
    "english-words.10": 30,
    "english-words.20": 20,
    "english-words.35": 14,
    "english-words.40": 3,
    "english-words.50": 4,
    "american-words.20": 0.5,
    "english-upper.35": 1,
    "english-upper.40": 2,
    "english-upper.50": 7,
    "english-proper-names.50": 8,
    "english-proper-names.80": 8,
    "english-contractions.40": 0.5,
}
_MISLEADING = ("drm", "StandardSymbol")  # They pass the check, with a few letters that are Greek.
_LETTERS = string.ascii_letters + string.digits
_GROUPS = string.ascii_uppercase, string.ascii_lowercase, string.digits
Shapes = Float[np.ndarray, "*fonts letters pixels"]


class Checked(NamedTuple):
    characters: str  # Those that it draws rightly.
    likeness: float  # The share of its letters and digits that look most like themselves.
    stroke: float  # The width of its strokes, in heights of a capital.
    family: str
    looks: bytes  # Equal for copies of a font.


def shapes(glyphs: list[Glyph]) -> Shapes:
    """Each glyph's ink, stretched to a square and blurred, as a unit vector."""
    squares = (g.mask.resize((16, 16), Image.Resampling.BOX) for g in glyphs)
    x = np.array([s.filter(ImageFilter.GaussianBlur(1)) for s in squares], np.float32)
    x = x.reshape(len(x), -1)
    x -= x.mean(axis=1, keepdims=True)
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + 1)


def known_shapes() -> Shapes:
    fonts = (ImageFont.truetype(font_file(name), 32) for name in FONTS)
    return np.array([shapes([draw_glyph(font, c) for c in _LETTERS]) for font in fonts])


def check(path: Path, known: Shapes) -> Checked | None:
    """Many fonts put symbols, other scripts or capitals where the letters belong."""
    font, table = ImageFont.truetype(path, 32), FT2Font(str(path))
    glyphs = {c: draw_glyph(font, c) for c in ALPHABET if table.get_char_index(ord(c))}
    glyphs = {c: glyph for c, glyph in glyphs.items() if glyph.mask.getbbox()}
    copies = Counter(glyph.mask.tobytes() for glyph in glyphs.values())  # As of a maker's mark.
    glyphs = {c: glyph for c, glyph in glyphs.items() if copies[glyph.mask.tobytes()] < 5}

    def likeness(drawn: str, meant: str) -> float:
        if not set(drawn) <= glyphs.keys():
            return 0.0
        theirs = known[:, [_LETTERS.index(c) for c in meant]]
        fits = np.einsum("ap,fbp->fab", shapes([glyphs[c] for c in drawn]), theirs).max(axis=0)
        return float(np.mean(fits.argmax(axis=1) == np.arange(len(drawn))))

    upper, lower, _ = _GROUPS
    found = {group: likeness(group, group) for group in _GROUPS}
    if found[lower] <= likeness(lower, upper):
        found[lower] = 0.0
    right = {group: share for group, share in found.items() if share >= 0.4}
    if upper not in right and lower not in right:
        return None
    wrong = "".join(found.keys() - right.keys())
    characters = "".join(c for c in glyphs if c not in wrong)
    round_one = glyphs["O" if upper in right else "o"].mask
    stroke = (
        np.asarray(round_one).sum() / 255 / (np.pi / 2 * sum(round_one.size)) / round_one.height
    )
    looks = b"".join(glyphs[c].mask.tobytes() for c in characters if c.isalpha())
    family = (font.getname()[0] or path.stem).split()[0]
    return Checked(
        characters,
        float(np.mean([*right.values()])),
        stroke,
        family,
        hashlib.sha256(looks).digest(),
    )


def unpack(folder: Path) -> None:
    folder.mkdir(parents=True)
    subprocess.run(["apt-get", "download", *PACKAGES.read_text().split()], cwd=folder, check=True)
    for package in sorted(folder.glob("*.deb")):
        content = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", package])
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            wanted = (x for x in archive if x.name.lower().endswith(("ttf", "otf", *WORD_LISTS)))
            archive.extractall(folder, [x for x in wanted if x.isfile()], filter="data")


def gather(unpacked: Path, folder: Path) -> None:
    known = known_shapes()
    kept: dict[bytes, tuple[Path, Checked]] = {}
    paths = sorted(p for p in unpacked.rglob("*.[otOT][tT][fF]") if not p.is_symlink())
    paths = [path for path in paths if not path.name.startswith(_MISLEADING)]
    for path in progress("Checking fonts", paths, unit="font"):
        try:
            if checked := check(path, known):
                kept.setdefault(checked.looks, (path, checked))
        except (OSError, RuntimeError):  # FreeType cannot draw it.
            continue
    sizes = Counter(checked.family for _, checked in kept.values())
    (folder / "fonts").mkdir(parents=True, exist_ok=True)
    with open(folder / "fonts.csv", "w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["file", "share", "characters"])
        for path, (characters, likeness, stroke, family, looks) in kept.values():
            # Signs are mostly in plain, heavy type. A large family must not crowd out the rest.
            share = likeness**1.5 * np.clip(stroke / 0.14, 0.2, 1.2) / sizes[family] ** 0.6
            share *= 0.4 if "aenigma" in path.parts else 1  # Hundreds of fancies by one hand.
            shutil.copy(
                path, folder / (name := f"fonts/{path.stem}.{looks.hex()[:6]}{path.suffix}")
            )
            rows.writerow([name, f"{share:.4f}", characters])
    with open(folder / "words.csv", "w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["word", "share"])
        for name, share in WORD_LISTS.items():
            [path] = unpacked.rglob(name)
            words = [w for w in path.read_text().split() if w.isascii() and not w.endswith("'s")]
            rows.writerows((word, f"{share / len(words):.3g}") for word in words)
    say(f"Kept {len(kept):,} of {len(paths):,} fonts, in {len(sizes):,} families.")


if __name__ == "__main__":
    target = Path(sys.argv[1])
    unpack(target / "packages")
    gather(target / "packages", target)
    shutil.rmtree(target / "packages")
