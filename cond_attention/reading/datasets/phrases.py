"""Random labels for synthetic text: words, numbers and codes, as they appear on signs."""

import string
from random import Random

from cond_attention.reading.datasets.corpus import Corpus

MAX_LENGTH = 25
# In a template, "9" stands for a digit, "A" for a capital, "a" for a lower-case letter and "w" for
# a word. A template is repeated to make it more likely.
_NUMBER_TEMPLATES = (
    *("9", "9", "99", "99", "99", "999", "999", "999", "9999", "9999", "99999", "999999", "1999"),
    *("2099", "9.99", "99.9", "99,999", "$9.99", "$999", "99%", "#99", "99:99", "9:99am", "99th"),
    *("99/99/9999", "9999-99-99", "999-9999", "999-999-9999", "(999) 999-9999", "+99 999 999999"),
    *("99999 99999", "9999999999", "9999 9999 9999", "99aa", "999 aa", "-99.9", "No.99", "9/9"),
)
_COMPOUND_TEMPLATES = (
    "w-w",
    "w/w",
    "w & w",
    "w.com",
    "www.w.com",
    "w@w.org",
    "w_w",
    "ww",
    "w's",
    "w's",
    "A.A.",
)
_PUNCTUATED_TEMPLATES = (
    *("w.", "w,") * 4,
    "w!",
    "w!",
    "w?",
    "w:",
    "w;",
    "(w)",
    '"w',
    'w"',
    "'w'",
    "w...",
    "-w",
)
_PLACEHOLDER_CHARACTERS = {
    "9": string.digits,
    "A": string.ascii_uppercase,
    "a": string.ascii_lowercase,
}


def phrase(corpus: Corpus, rng: Random) -> str:
    """Returns a random word, phrase, number or code of at most `MAX_LENGTH` characters."""
    weights = {
        _word: 64,
        _words: 7,
        _punctuated: 6,
        _number: 7,
        _code: 10,
        _non_word: 4,
        _random_characters: 2,
    }
    [generate] = rng.choices(list(weights), list(weights.values()))
    return generate(corpus, rng)[:MAX_LENGTH].strip()


def _word(corpus: Corpus, rng: Random) -> str:
    """Returns the shortest of one or more random words, in a random case.

    Short words are more common in real text than in a word list.
    """
    words = [corpus.word(rng) for _ in range(rng.choice((1, 1, 1, 2, 2, 3, 5, 12, 40)))]
    return _random_case(min(words, key=len), rng)


def _words(corpus: Corpus, rng: Random) -> str:
    parts = [
        rng.choice((_word,) * 7 + (_number, _punctuated)) for _ in range(rng.choice((2, 2, 2, 3)))
    ]
    return _random_case(" ".join(part(corpus, rng) for part in parts), rng)


def _punctuated(corpus: Corpus, rng: Random) -> str:
    """Returns a word with punctuation, or a compound such as a web address."""
    template = rng.choice(_COMPOUND_TEMPLATES if rng.random() < 0.35 else _PUNCTUATED_TEMPLATES)
    head, www, template = template.rpartition("www.")  # The letters of "www." are not placeholders.
    return _random_case(head + www + _fill_template(template, corpus, rng, "wA"), rng)


def _number(corpus: Corpus, rng: Random) -> str:
    return _fill_template(rng.choice(_NUMBER_TEMPLATES), corpus, rng, "9a")


def _code(corpus: Corpus, rng: Random) -> str:
    """Returns groups of digits and capitals, as on licence plates, parts and containers."""

    def group() -> str:
        placeholders = rng.choice(("9", "9", "A", "A", "9A"))
        return "".join(rng.choices(placeholders, k=rng.choice((1, 2, 2, 3, 3, 3, 4, 4, 6))))

    separator = rng.choice(("", "", "", " ", " ", "-", "-", rng.choice("./:")))
    template = separator.join(group() for _ in range(rng.choice((2, 2, 2, 2, 3, 3, 4))))
    return _fill_template(template, corpus, rng, "9A")


def _non_word(corpus: Corpus, rng: Random) -> str:
    """Returns a few random letters, or the start of one word joined to the end of another.

    These non-words teach the reader not to correct the spelling of what it sees.
    """
    if rng.random() < 0.5:
        return _random_case(_fill_template("a" * rng.randint(1, 4), corpus, rng, "a"), rng)
    start = corpus.word(rng)[: rng.randint(1, 5)]
    end = corpus.word(rng)[-rng.randint(1, 4) :]
    return _random_case(start + end, rng)


def _random_characters(corpus: Corpus, rng: Random) -> str:
    characters = string.ascii_letters + string.digits + string.punctuation * rng.choice((0, 1, 1))
    return "".join(rng.choices(characters, k=rng.randint(1, rng.choice((8, 8, MAX_LENGTH)))))


def _fill_template(template: str, corpus: Corpus, rng: Random, placeholders: str) -> str:
    """Fills in the characters of the template that are in `placeholders`, and keeps the others."""

    def fill(placeholder: str) -> str:
        if placeholder == "w":
            return _word(corpus, rng).lower()
        return rng.choice(_PLACEHOLDER_CHARACTERS[placeholder])

    return "".join(fill(c) if c in placeholders else c for c in template)


def _random_case(text: str, rng: Random) -> str:
    return rng.choices((text.upper(), string.capwords(text), text.lower()), (48, 28, 24))[0]
