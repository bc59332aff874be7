"""Random short texts: words, numbers and codes, as they appear on signs, labels and forms."""

import functools
import re
import string
import unicodedata
from collections.abc import Callable, Mapping
from random import Random
from typing import TypeVar

from cond_attention.reading.alphabet import ACCENTED, ALPHABET, CURRENCY_SIGNS, UNKNOWN
from cond_attention.reading.synthetic.corpus import Corpus

Choice = TypeVar("Choice")
Generator = Callable[[Corpus, Random], str]

# In a template, "#" stands for a digit, "^" for a capital, "_" for a small letter and "~" for a
# word. A template is repeated to make it more likely.
_NUMBERS = (
    *("#", "#", "#", "##", "##", "##", "###", "###", "###", "####", "####", "#####", "######"),
    *(
        *("19##", "20##", "#.##", "##.#", "#.###", "##,###"),
        *("##%", "#%", "#.#%", "-##.#", "#/#", "(#)"),
    ),
    *("#.", "##.", "#)", "No.##", "No. ###", "##th", "#x", "x#", "#-##", "##^", "#.#.#", "+#"),
    *(
        "###-####",
        "###-###-####",
        "(###) ###-####",
        "+## ### ######",
        "0#-#### ####",
        "0### ######",
    ),
)
_DATES = (
    *("##/##/20##", "0#/1#/20##", "#/##/##", "20##-0#-##", "##.##.20##", "##-##-##", "1#/##/19##"),
    *("##:##", "1#:##", "##:##:##", "#:##am", "#:## PM", "0#:##:## AM", "#pm"),
)
_UNITS = (
    *("kg", "g", "mg", "ml", "L", "mm", "cm", "m", "km", "km/h", "oz", "lb", "V", "W", "kWh", "GB"),
    *("°C", "°C", "°F", "°", "m²", "m³", "µm", "½", "¼", "¾", '"', "'", "pcs", "%", "×##", "±#"),
)
_CURRENCY_CODES = ("USD", "EUR", "GBP", "CHF", "RM", "Rs.", "kr", "zł", "Kč", "Ft", "R$", "AED")
_COMPOUNDS = (
    *(
        "~-~",
        "~-~",
        "~/~",
        "~ & ~",
        "~.com",
        "www.~.com",
        "~@~.org",
        "~.~@~.com",
        "~~",
        "~'s",
        "~'s",
        "~’s",
    ),
    *("^.^.", "^&^", "~(s)", "~#", "~+", "@~"),
)
_PUNCTUATED = (
    *("~.", "~,", "~:") * 5,
    *("~!", "~!", "~?", "~;", "(~)", "(~)", "(~", "~)", '"~', '~"', '"~"', "'~'", "~...", "-~"),
    *("“~”", "“~", "~”", "‘~’", "„~“", "«~»", "¿~?", "¡~!", "~®", "~™", "©~", "• ~", "~*", "*~*"),
    *("[~]", "<~>", "{~}", "~ :", ": ~", "§ #", "~–~", "~—~", "~ · ~"),
)
_PLACEHOLDERS = {"#": string.digits, "^": string.ascii_uppercase, "_": string.ascii_lowercase}
_LOOK_ALIKES = dict(zip("OoIilSsBZEAGT", "0011155823467", strict=True))


def weighted(rng: Random, weights: Mapping[Choice, float]) -> Choice:
    return rng.choices(list(weights), list(weights.values()))[0]


def phrase(corpus: Corpus, rng: Random, is_document: bool = False) -> str:
    """Returns a random word, number or code. A document has more numbers than a sign."""
    weights: dict[Generator, float] = {
        word: 24 if is_document else 60,
        foreign_word: 7,
        _two_words: 9 if is_document else 5,
        punctuated: 10 if is_document else 5,
        number: 16 if is_document else 6,
        amount: 16 if is_document else 3,
        code: 9 if is_document else 12,
        _non_word: 4,
        disguised_word: 6 if is_document else 2.5,
        _spaced_characters: 1.5,
        random_characters: 2,
        _symbol: 1.2 if is_document else 0.2,
        unknown_word: 2.5,
    }
    return weighted(rng, weights)(corpus, rng)


def word(corpus: Corpus, rng: Random) -> str:
    """Returns an English word in a random case.

    Short words are more common in real text than in a word list, so it may be the shortest of
    several.
    """
    kind = rng.choices(("english", "prose", "everyday"), (75, 17, 8))[0]
    count = rng.choice((1, 1, 1, 1, 2, 2, 3, 6, 20)) if kind == "english" else 1
    return random_case(min((corpus.word(rng, kind) for _ in range(count)), key=len), rng)


def foreign_word(corpus: Corpus, rng: Random) -> str:
    """Returns a word of another language, or an English word with a random accent.

    The second kind teaches the reader to see an accent, rather than to guess it from the word.
    """
    if rng.random() < 0.7:
        return random_case(corpus.word(rng, rng.choice(corpus.languages)), rng)
    letters = list(word(corpus, rng))
    for index in rng.choices(range(len(letters)), k=2):
        letters[index] = rng.choice(_accented_forms(letters[index]))
    return "".join(letters)


@functools.cache
def _accented_forms(letter: str) -> str:
    return "".join(c for c in ACCENTED if unicodedata.normalize("NFD", c)[0] == letter) or letter


def _two_words(corpus: Corpus, rng: Random) -> str:
    parts = (rng.choice((word,) * 5 + (number, punctuated))(corpus, rng) for _ in range(2))
    return random_case(" ".join(parts), rng)


def punctuated(corpus: Corpus, rng: Random) -> str:
    """Returns a word with punctuation, or a compound such as a web address."""
    template = rng.choice(_COMPOUNDS if rng.random() < 0.3 else _PUNCTUATED)
    return random_case(fill(template, corpus, rng), rng)


def number(corpus: Corpus, rng: Random) -> str:
    """Returns a number, a date, a time or a measurement."""
    measure = rng.choice(("#", "##", "###", "#.#")) + rng.choice(("", "", " ")) + rng.choice(_UNITS)
    template = rng.choices((rng.choice(_NUMBERS), rng.choice(_DATES), measure), (6, 2, 1.5))[0]
    return rng.choice(("#", *[""] * 40)) + fill(template, corpus, rng)


def amount(corpus: Corpus, rng: Random) -> str:
    """Returns a sum of money, written as in one of many countries."""
    thousands, point = rng.choice((",.", ",.", ",.", ",.", ".,", " ,"))
    whole = int(10 ** rng.uniform(-0.7, rng.choice((2, 3, 6))))
    cents = rng.choice(("00", "00", f"{rng.randrange(10)}0", f"{rng.randrange(100):02}"))
    text = f"{whole:,}".replace(",", rng.choice((thousands, thousands, "")))
    text += point + cents if rng.random() < 0.75 else ""
    signs = ("", "$", rng.choice("€£¥₹"), rng.choice(CURRENCY_SIGNS), rng.choice(_CURRENCY_CODES))
    sign = rng.choices(signs, (8, 2.5, 4, 2, 1.5))[0]
    gap = rng.choice(("", "", " ")) if sign else ""
    text = sign + gap + text if rng.random() < 0.8 else text + gap + sign
    return rng.choice(("-", *[""] * 15)) + text


def code(corpus: Corpus, rng: Random) -> str:
    """Returns groups of digits and capitals, as on licence plates, parts and containers."""

    def group() -> str:
        placeholders = rng.choice(("#", "#", "#", "^", "^", "#^", "#^", "#0"))
        return "".join(rng.choices(placeholders, k=rng.choice((1, 2, 2, 3, 3, 3, 4, 4, 6))))

    separator = rng.choice(("", "", "", " ", " ", "-", "-", rng.choice("./:")))
    groups = rng.choice((2, 2, 2, 2, 3, 3, 4))
    return fill(separator.join(group() for _ in range(groups)), corpus, rng)


def digits(count: int, rng: Random) -> str:
    """Returns random digits. They often have runs of one digit, which are hard to count."""
    repeat = rng.choice((0, 0, 0.3, 0.6))
    text = rng.choice("00" + string.digits)
    while len(text) < count:
        text += text[-1] if rng.random() < repeat else rng.choice("0" + string.digits)
    return text


def display_value(rng: Random) -> str:
    """Returns what a seven-segment display might show."""
    text = digits(rng.choice((1, 2, 3, 3, 3, 4, 4, 4, 5, 6, 7, 8)), rng)
    position = rng.randint(1, max(len(text) - 1, 1))
    mark = rng.choice(("", "", ".", ".", ".", ":")) if len(text) > 1 else ""
    return rng.choice(("-", *[""] * 9)) + text[:position] + mark + text[position:]


def _non_word(corpus: Corpus, rng: Random) -> str:
    """Returns a few random letters, or the start of one word joined to the end of another.

    These non-words teach the reader not to correct the spelling of what it sees.
    """
    if rng.random() < 0.55:
        return random_case(fill("_" * rng.choice((1, 1, 2, 2, 3, 3, 4)), corpus, rng), rng)
    start, end = (corpus.word(rng, "english") for _ in range(2))
    return random_case(start[: rng.randint(1, 5)] + end[-rng.randint(1, 4) :], rng)


def disguised_word(corpus: Corpus, rng: Random) -> str:
    """Returns a word in which digits replace some of the letters that they resemble."""
    letters = word(corpus, rng)
    if rng.random() < 0.45:  # A zero is the hardest to notice, if no other digit gives it away.
        words = (word(corpus, rng) for _ in range(6))
        letters = max(words, key=lambda x: ("O" in x, "o" in x))
        return re.sub("[Oo]", "0", letters, count=rng.randint(0, 1))
    return "".join(_LOOK_ALIKES.get(c, c) if rng.random() < 0.45 else c for c in letters)


def _spaced_characters(corpus: Corpus, rng: Random) -> str:
    template = rng.choices(rng.choice(("#", "#", "#^", "^")), k=rng.randint(2, 5))
    return fill(" ".join(template), corpus, rng)


def _symbol(corpus: Corpus, rng: Random) -> str:
    return rng.choice("%&&@$#*:/=+?!€£")


def random_characters(corpus: Corpus, rng: Random) -> str:
    alphanumerics = string.ascii_letters + string.digits
    pool = rng.choice((alphanumerics, alphanumerics + string.punctuation, ALPHABET))
    return "".join(rng.choices(pool.replace(" ", ""), k=rng.randint(1, 10)))


def unknown_word(corpus: Corpus, rng: Random) -> str:
    """Returns a word of another script, or a word or number with one unlisted symbol."""
    if rng.random() < 0.65:
        return UNKNOWN * rng.randint(2, 8)
    text = rng.choice((word, word, number))(corpus, rng)
    position = rng.choice((0, len(text), rng.randrange(len(text))))
    return text[:position] + UNKNOWN + text[position:]


def fill(template: str, corpus: Corpus, rng: Random) -> str:
    """Replaces a template's placeholders, and keeps its other characters."""

    def replacement(found: re.Match[str]) -> str:
        placeholder = found[0]
        if placeholder == "~":
            return word(corpus, rng).lower()
        return rng.choice(_PLACEHOLDERS[placeholder])

    return re.sub("[#^_~]", replacement, template)


def random_case(text: str, rng: Random) -> str:
    return rng.choices((text.upper(), string.capwords(text), text.lower()), (44, 30, 26))[0]
