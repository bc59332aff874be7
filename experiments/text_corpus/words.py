"""Chooses the corpus's words, in English and twenty other languages, and writes words.csv."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

from cond_attention.reading.alphabet import ALPHABET

WordRow = tuple[str, float, str]  # The word, its share and its kind.

# SCOWL's word lists, from common words to rare words and names, with their sampling weights.
WORD_LISTS = {
    "english-words.10": 28,
    "english-words.20": 20,
    "english-words.35": 16,
    "english-words.40": 3,
    "english-words.50": 4,
    "american-words.20": 0.5,
    "english-upper.35": 1,
    "english-upper.40": 2,
    "english-upper.50": 8,
    "english-proper-names.50": 9,
    "english-proper-names.80": 8,
    "english-contractions.40": 0.5,
}
# The names of Hunspell's dictionaries.
_LANGUAGES = (
    *("ca", "cs_CZ", "da_DK", "de_DE", "es_ES", "fr", "hr_HR", "hu_HU", "id_ID", "is_IS", "it_IT"),
    *("lt_LT", "lv_LV", "nb_NO", "nl", "pl_PL", "pt_PT", "ro_RO", "sk_SK", "sl_SI", "sv_SE"),
    "tr_TR",
)
_WORDS_PER_LANGUAGE = 4000
_PROSE_WORDS = 20_000
_EVERYDAY_WORDS = Path(__file__).with_name("everyday.txt")


def gather_words(unpacked: Path, folder: Path) -> None:
    everyday = [(word, 1.0, "everyday") for word in _EVERYDAY_WORDS.read_text().split()]
    rows = [*_english(unpacked), *_prose(unpacked), *everyday, *_other_languages(unpacked)]
    with open(folder / "words.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["word", "share", "kind"])
        writer.writerows((word, f"{share:.3g}", kind) for word, share, kind in rows)


def _english(unpacked: Path) -> Iterator[WordRow]:
    for name, share in WORD_LISTS.items():
        [path] = unpacked.rglob(name)
        words = [w for w in path.read_text().split() if w.isascii() and not w.endswith("'s")]
        yield from ((word, share / len(words), "english") for word in words)


def _prose(unpacked: Path) -> Iterator[WordRow]:
    """Yields English words by their frequency in WordNet's example sentences."""
    glosses = "".join(path.read_text() for path in unpacked.rglob("wordnet/data.*"))
    sentences = " ".join(re.findall(r'"([^"\n]+)"', glosses))
    counts = Counter(re.findall(r"[A-Za-z]+(?:'[a-z]+)?", sentences))
    yield from ((word, count**0.9, "prose") for word, count in counts.most_common(_PROSE_WORDS))


def _other_languages(unpacked: Path) -> Iterator[WordRow]:
    """Yields a sample of each dictionary. Short words and words with accents get larger shares."""
    for path in sorted(unpacked.rglob("hunspell/*.dic")):
        if path.stem not in _LANGUAGES:
            continue
        [encoding] = re.findall(rb"(?m)^SET (\S+)", path.with_suffix(".aff").read_bytes())
        entries = re.findall(r"(?m)^[^\W\d_]{1,12}(?=[/\s])", path.read_text(encoding.decode()))
        letters = set(ALPHABET)
        words = sorted({word for word in entries if set(word) <= letters})
        for word in Random(0).sample(words, min(len(words), _WORDS_PER_LANGUAGE)):
            yield word, (1 if word.isascii() else 2.5) / max(len(word), 3) ** 2, path.stem[:2]
