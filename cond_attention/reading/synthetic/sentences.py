"""Random lines of text: prose, the fields of receipts and forms, addresses and long numbers."""

import itertools
import string
from collections.abc import Callable, Iterator
from random import Random

from cond_attention.reading.alphabet import UNKNOWN
from cond_attention.reading.synthetic import phrases
from cond_attention.reading.synthetic.corpus import Corpus
from cond_attention.reading.synthetic.phrases import weighted

# An endless supply of pieces of a line, each with any space that follows it.
Pieces = Callable[[Corpus, Random], Iterator[str]]
_OPENINGS = (
    *(": ", ": ", ":", "- ", "* ", "** ", "*** ", "• "),
    *("(", "1. ", "2) ", "# ", "> ", "“", '"'),
)
_ADDRESSES = (
    *(
        "~.~@~.com ",
        "~##@~~.org ",
        "info@~.co.uk ",
        "https://www.~~.com/~/~?id=#### ",
        "www.~~.com ",
    ),
    *("/~/~/~.txt ", "C:\\~\\~\\~.exe ", "~.~(~, #) ", "~ = ~[#] + ##; ", "if (~ <= #) { ", "~ | "),
)


def sentence(corpus: Corpus, rng: Random, length: int) -> str:
    """Returns a random line of at most `length` characters, which usually ends with a word."""
    weights: dict[Pieces, float] = {
        _prose: 30,
        _foreign_prose: 12,
        _fields: 42,
        _long_number: 7,
        _addresses: 5,
        _noise: 2,
        _other_script: 2 * corpus.has_fonts("script"),
    }
    pieces = weighted(rng, weights)(corpus, rng)
    text = rng.choice(_OPENINGS) if rng.random() < 0.08 else ""
    while len(text) <= length:
        text += next(pieces)
    case = rng.choices((str, str.upper, string.capwords), (58, 28, 14))[0]
    text = " ".join(case(text).split())
    end = text.rfind(" ", 0, length + 1)
    return text[: end if end > 0.7 * length else length].strip()


def _with_punctuation(words: Iterator[str], corpus: Corpus, rng: Random) -> Iterator[str]:
    """Makes sentences of the words, with a number or an unusual item now and then."""
    starts_sentence = rng.random() < 0.6
    for word in words:
        if rng.random() < 0.1:
            extra = (phrases.number, phrases.amount, phrases.punctuated, phrases.phrase)
            yield rng.choice(extra)(corpus, rng).lower() + " "
        mark = rng.choices(
            ("", ",", ".", rng.choice(":;!?"), rng.choice((" -", " –", " —", " &"))),
            (80, 8, 7, 2, 1.5),
        )[0]
        yield (word.capitalize() if starts_sentence or rng.random() < 0.06 else word) + mark + " "
        starts_sentence = mark in (".", "!", "?")


def _prose(corpus: Corpus, rng: Random) -> Iterator[str]:
    kinds = ("prose",) * 6 + ("english", "english", "everyday")
    words = (corpus.word(rng, rng.choice(kinds)) for _ in itertools.count())
    return _with_punctuation(words, corpus, rng)


def _foreign_prose(corpus: Corpus, rng: Random) -> Iterator[str]:
    language = rng.choice(corpus.languages)
    return _with_punctuation((corpus.word(rng, language) for _ in itertools.count()), corpus, rng)


def _fields(corpus: Corpus, rng: Random) -> Iterator[str]:
    """Yields names and values with the separators of receipts, forms and postal addresses."""
    language = rng.choice(corpus.languages)
    values: tuple[phrases.Generator, ...] = (phrases.number, phrases.amount, phrases.code) * 3
    values += (phrases.punctuated, phrases.phrase, phrases.disguised_word)
    separators: tuple[str, ...] = (" ",) * 14 + (
        *(": ", ": ", " : ", ":", ", ", ", ", ",", " - ", "-", "/", " / "),
    )
    separators += (
        *(". ", ".", " x ", " @ ", " = ", " & ", " * ", " # "),
        *("_", " + ", " ** ", "... ", "; ", "% ", "! "),
    )
    while True:
        if rng.random() < 0.38:
            item = rng.choice(values)(corpus, rng)
        elif rng.random() < 0.1:
            item = phrases.fill("^" * rng.randint(1, 4), corpus, rng)
        else:
            kind = rng.choice(("everyday", "everyday", "english", "english", "prose", language))
            item = corpus.word(rng, kind).capitalize()
        yield (f"({item})" if rng.random() < 0.05 else item) + rng.choice(separators)


def _long_number(corpus: Corpus, rng: Random) -> Iterator[str]:
    """Yields an account, card or serial number, which may be in groups."""
    yield phrases.fill(rng.choice(("", "", "^^", "^^^", "~: ", "^-")), corpus, rng)
    separator = rng.choice(("", "", "", " ", " ", "-"))
    size = rng.choice((1, 2, 3, 4, 4, 4, 6)) if separator else 12
    while True:
        mask = rng.choice("X*") * size
        yield (mask if rng.random() < 0.07 else phrases.digits(size, rng)) + separator


def _addresses(corpus: Corpus, rng: Random) -> Iterator[str]:
    while True:
        yield phrases.fill(rng.choice(_ADDRESSES), corpus, rng)


def _noise(corpus: Corpus, rng: Random) -> Iterator[str]:
    while True:
        yield phrases.random_characters(corpus, rng) + rng.choice(("", " "))


def _other_script(corpus: Corpus, rng: Random) -> Iterator[str]:
    while True:
        is_readable = rng.random() < 0.2
        yield (phrases.phrase(corpus, rng) if is_readable else UNKNOWN * rng.randint(2, 9)) + " "
