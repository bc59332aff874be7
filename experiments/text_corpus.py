"""Builds the corpus of fonts and words for the `text` model's synthetic training images.

    python -m experiments.text_corpus FOLDER

The script downloads 0.6 GB of Debian's packages. It needs apt-get and dpkg-deb, but not root.
docs/text.md describes the folder that it writes.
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
# SCOWL's word lists, from common words to rare words and names, with their sampling weights.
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
# Fonts whose file names start like this pass `check`, although a few of their letters are Greek.
_EXCLUDED_PREFIXES = ("drm", "StandardSymbol")
_ALPHANUMERICS = string.ascii_letters + string.digits
_GROUPS = string.ascii_uppercase, string.ascii_lowercase, string.digits
Shapes = Float[np.ndarray, "*fonts letters pixels"]


class UsableFont(NamedTuple):
    """What `check` measures of a font that passes."""

    characters: str  # The characters that the font renders correctly.
    accuracy: float  # The share of glyphs that are recognised, averaged over the accepted groups.
    stroke: float  # The stroke width, relative to the height of the letter O.
    family: str
    fingerprint: bytes  # A hash of the rendered letters, which is equal for copies of a font.


def shapes(glyphs: list[Glyph]) -> Shapes:
    """Returns each glyph resized to a square and blurred, as a centred and normalised vector."""
    squares = (glyph.mask.resize((16, 16), Image.Resampling.BOX) for glyph in glyphs)
    vectors = np.array([s.filter(ImageFilter.GaussianBlur(1)) for s in squares], np.float32)
    vectors = vectors.reshape(len(vectors), -1)
    vectors -= vectors.mean(axis=1, keepdims=True)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1)


def known_shapes() -> Shapes:
    """Returns the shapes of the letters and digits in the fonts that are known to be correct."""
    fonts = (ImageFont.truetype(font_file(name), 32) for name in FONTS)
    return np.array([shapes([draw_glyph(font, c) for c in _ALPHANUMERICS]) for font in fonts])


def check(path: Path, known: Shapes) -> UsableFont | None:
    """Finds the characters that a font renders correctly. Returns None if it has no such letters.

    Many fonts put symbols, other scripts or capitals where the letters belong. So the capitals,
    the small letters and the digits are each accepted or rejected as a group, by how many of their
    glyphs look most like the same character in the `known` fonts.
    """
    font = ImageFont.truetype(path, 32)
    face = FT2Font(str(path))
    glyphs = {c: draw_glyph(font, c) for c in ALPHABET if face.get_char_index(ord(c))}
    glyphs = {c: glyph for c, glyph in glyphs.items() if glyph.mask.getbbox()}
    # A glyph that many characters share is a placeholder, such as the logo of the font's maker.
    copies = Counter(glyph.mask.tobytes() for glyph in glyphs.values())
    glyphs = {c: glyph for c, glyph in glyphs.items() if copies[glyph.mask.tobytes()] < 5}

    def accuracy(group: str, expected: str) -> float:
        """Returns the share of a group's glyphs whose best match in `expected` has their index."""
        if not set(group) <= glyphs.keys():
            return 0.0
        references = known[:, [_ALPHANUMERICS.index(c) for c in expected]]
        candidates = shapes([glyphs[c] for c in group])
        similarity = np.einsum("ap,fbp->fab", candidates, references).max(axis=0)
        return float(np.mean(similarity.argmax(axis=1) == np.arange(len(group))))

    upper, lower, _ = _GROUPS
    accuracies = {group: accuracy(group, group) for group in _GROUPS}
    if accuracies[lower] <= accuracy(lower, upper):  # The small letters look like capitals.
        accuracies[lower] = 0.0
    accepted = {group: share for group, share in accuracies.items() if share >= 0.4}
    if upper not in accepted and lower not in accepted:
        return None
    rejected = "".join(accuracies.keys() - accepted.keys())
    characters = "".join(c for c in glyphs if c not in rejected)

    # The stroke width of an O is about its area of ink divided by its circumference.
    letter_o = glyphs["O" if upper in accepted else "o"].mask
    ink_area = np.asarray(letter_o).sum() / 255
    circumference = np.pi / 2 * sum(letter_o.size)
    stroke = ink_area / circumference / letter_o.height

    letter_pixels = b"".join(glyphs[c].mask.tobytes() for c in characters if c.isalpha())
    family = (font.getname()[0] or path.stem).split()[0]
    return UsableFont(
        characters,
        float(np.mean([*accepted.values()])),
        stroke,
        family,
        hashlib.sha256(letter_pixels).digest(),
    )


def unpack(folder: Path) -> None:
    """Downloads the packages into a new folder, and extracts their fonts and word lists there."""
    folder.mkdir(parents=True)
    subprocess.run(["apt-get", "download", *PACKAGES.read_text().split()], cwd=folder, check=True)
    for package in sorted(folder.glob("*.deb")):
        content = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", package])
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            suffixes = ("ttf", "otf", *WORD_LISTS)
            members = [m for m in archive if m.name.lower().endswith(suffixes) and m.isfile()]
            archive.extractall(folder, members, filter="data")


def gather(unpacked: Path, folder: Path) -> None:
    """Writes the corpus: one copy of each usable font in `unpacked`, fonts.csv and words.csv."""
    known = known_shapes()
    fonts: dict[bytes, tuple[Path, UsableFont]] = {}  # The keys are fingerprints.
    paths = sorted(p for p in unpacked.rglob("*.[otOT][tT][fF]") if not p.is_symlink())
    paths = [path for path in paths if not path.name.startswith(_EXCLUDED_PREFIXES)]
    for path in progress("Checking fonts", paths, unit="font"):
        try:
            if font := check(path, known):
                fonts.setdefault(font.fingerprint, (path, font))
        except (OSError, RuntimeError):  # FreeType cannot render this font.
            continue
    family_sizes = Counter(font.family for _, font in fonts.values())
    (folder / "fonts").mkdir(parents=True, exist_ok=True)
    with open(folder / "fonts.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["file", "share", "characters"])
        for path, (characters, accuracy, stroke, family, fingerprint) in fonts.values():
            # Signs are mostly in plain, heavy type. A large family must not crowd out the rest.
            share = accuracy**1.5 * np.clip(stroke / 0.14, 0.2, 1.2) / family_sizes[family] ** 0.6
            if "aenigma" in path.parts:  # These are hundreds of decorative fonts by one designer.
                share *= 0.4
            name = f"fonts/{path.stem}.{fingerprint.hex()[:6]}{path.suffix}"
            shutil.copy(path, folder / name)
            writer.writerow([name, f"{share:.4f}", characters])
    with open(folder / "words.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["word", "share"])
        for name, share in WORD_LISTS.items():
            [path] = unpacked.rglob(name)
            words = [w for w in path.read_text().split() if w.isascii() and not w.endswith("'s")]
            writer.writerows((word, f"{share / len(words):.3g}") for word in words)
    say(f"Kept {len(fonts):,} of {len(paths):,} fonts, in {len(family_sizes):,} families.")


if __name__ == "__main__":
    target = Path(sys.argv[1])
    unpack(target / "packages")
    gather(target / "packages", target)
    shutil.rmtree(target / "packages")
