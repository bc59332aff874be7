"""Finds the characters that a font renders correctly, by comparing them with known fonts."""

import hashlib
import string
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageFilter

from cond_attention.data.fonts import font_file
from cond_attention.reading.alphabet import ALPHABET
from cond_attention.reading.datasets.rendered import FONTS
from cond_attention.reading.synthetic.typefaces import Glyph, draw_glyph, open_font

_GROUPS = string.ascii_uppercase, string.ascii_lowercase, string.digits
_MIN_SIMILARITY = 0.45  # Between a glyph outside ASCII and the same character in a known font.
Shapes = Float[np.ndarray, "*fonts characters pixels"]


class UsableFont(NamedTuple):
    """What `check` measures of a font that passes."""

    characters: str  # The characters that the font renders correctly.
    accuracy: float  # The share of glyphs that are recognised, averaged over the accepted groups.
    stroke: float  # The stroke width, relative to the height of the letter O.
    is_monospaced: bool
    family: str
    fingerprint: bytes  # A hash of the rendered letters, which is equal for copies of a font.


def shapes(glyphs: list[Glyph]) -> Shapes:
    """Returns each glyph resized to a square and blurred, as a centred and normalised vector."""
    squares = (glyph.mask.resize((16, 16), Image.Resampling.BOX) for glyph in glyphs)
    vectors = np.array([s.filter(ImageFilter.GaussianBlur(1)) for s in squares], np.float32)
    vectors = vectors.reshape(len(vectors), 16 * 16)
    vectors -= vectors.mean(axis=1, keepdims=True)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1)


def known_shapes() -> Shapes:
    """Returns the shapes of the alphabet in the fonts that are known to be correct."""
    fonts = (open_font(font_file(name), 32) for name in FONTS)
    return np.array([shapes([draw_glyph(font, c) for c in ALPHABET]) for font in fonts])


def check(path: Path, known: Shapes, size: int = 32, threshold: float = 0.4) -> UsableFont | None:
    """Finds the characters that a font renders correctly. Returns None if it has no such letters.

    Many fonts put symbols, other scripts or capitals where the letters belong. So the capitals,
    the small letters and the digits are each accepted or rejected as a group. A group is accepted
    if the fraction `threshold` of its glyphs look most like the same character in `known` fonts.
    """
    font = open_font(path, size)
    charmap = FT2Font(str(path)).get_charmap()
    glyphs = {c: draw_glyph(font, c) for c in ALPHABET if ord(c) in charmap}
    glyphs = {c: glyph for c, glyph in glyphs.items() if glyph.mask.getbbox()}
    # A glyph that many characters share is a placeholder, such as the logo of the font's maker.
    copies = Counter(glyph.mask.tobytes() for glyph in glyphs.values())
    glyphs = {c: glyph for c, glyph in glyphs.items() if copies[glyph.mask.tobytes()] < 5}

    def similarity(group: str, expected: str) -> Float[np.ndarray, "group expected"]:
        references = known[:, [ALPHABET.index(c) for c in expected]]
        return (shapes([glyphs[c] for c in group]) @ references.mT).max(axis=0)

    def accuracy(group: str, expected: str) -> float:
        """Returns the share of a group's glyphs whose best match in `expected` has their index."""
        if not set(group) <= glyphs.keys():
            return 0.0
        return float(np.mean(similarity(group, expected).argmax(axis=1) == np.arange(len(group))))

    upper, lower, _ = _GROUPS
    accuracies = {group: accuracy(group, group) for group in _GROUPS}
    if accuracies[lower] <= accuracy(lower, upper):  # The small letters look like capitals.
        accuracies[lower] = 0.0
    accepted = {group: share for group, share in accuracies.items() if share >= threshold}
    if (upper not in accepted and lower not in accepted) or not font.getlength("H"):
        return None
    rejected = set("".join(accuracies.keys() - accepted.keys()))

    # Outside ASCII, a font may repeat the plain letter, or have a letter of another script.
    plain = {glyph.mask.tobytes() for c, glyph in glyphs.items() if c.isascii()}
    others = "".join(c for c in glyphs if not c.isascii())
    for c, likeness in zip(others, similarity(others, others).diagonal(), strict=True):
        has_wrong_case = (c.islower() and "a" in rejected) or (c.isupper() and "A" in rejected)
        is_unlike = likeness < _MIN_SIMILARITY and c not in "–—•·"  # A filled box has no shape.
        if has_wrong_case or is_unlike or glyphs[c].mask.tobytes() in plain:
            rejected.add(c)
    characters = "".join(c for c in glyphs if c not in rejected)

    # The stroke width of an O is about its area of ink divided by its circumference.
    letter_o = glyphs["O" if upper in accepted else "o"].mask
    ink_area = np.asarray(letter_o).sum() / 255
    circumference = np.pi / 2 * sum(letter_o.size)
    letter_pixels = b"".join(glyphs[c].mask.tobytes() for c in characters if c in upper + lower)
    return UsableFont(
        characters,
        accuracy=float(np.mean([*accepted.values()])),
        stroke=ink_area / circumference / letter_o.height,
        is_monospaced=font.getlength("I") == font.getlength("W"),
        family=(font.getname()[0] or path.stem).split()[0],
        fingerprint=hashlib.sha256(letter_pixels).digest(),
    )
