"""What rendered text says: words, numbers and codes, in the forms that signs and labels use."""

import string
from random import Random

from cond_attention.reading.datasets.corpus import Corpus

LONGEST = 25
# In a form, 9 is a digit, A a capital, a a small letter and w a word.
_NUMBERS = (
    *("9", "9", "99", "99", "99", "999", "999", "999", "9999", "9999", "99999", "999999", "1999"),
    *("2099", "9.99", "99.9", "99,999", "$9.99", "$999", "99%", "#99", "99:99", "9:99am", "99th"),
    *("99/99/9999", "9999-99-99", "999-9999", "999-999-9999", "(999) 999-9999", "+99 999 999999"),
    *("99999 99999", "9999999999", "9999 9999 9999", "99aa", "999 aa", "-99.9", "No.99", "9/9"),
)
_JOINED = (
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
_MARKED = (*("w.", "w,") * 4, "w!", "w!", "w?", "w:", "w;", "(w)", '"w', 'w"', "'w'", "w...", "-w")
_KINDS = {"9": string.digits, "A": string.ascii_uppercase, "a": string.ascii_lowercase}


def phrase(corpus: Corpus, rng: Random) -> str:
    kinds = {_word: 64, _words: 7, _marked: 6, _number: 7, _code: 10, _initials: 4, _jumble: 2}
    [kind] = rng.choices(list(kinds), list(kinds.values()))
    return kind(corpus, rng)[:LONGEST].strip()


def _word(corpus: Corpus, rng: Random) -> str:
    """Short words are commoner in use than in a list."""
    words = [corpus.word(rng) for _ in range(rng.choice((1, 1, 1, 2, 2, 3, 5, 12, 40)))]
    return _cased(min(words, key=len), rng)


def _words(corpus: Corpus, rng: Random) -> str:
    parts = [rng.choice((_word,) * 7 + (_number, _marked)) for _ in range(rng.choice((2, 2, 2, 3)))]
    return _cased(" ".join(part(corpus, rng) for part in parts), rng)


def _marked(corpus: Corpus, rng: Random) -> str:
    form = rng.choice(_JOINED if rng.random() < 0.35 else _MARKED)
    head, dot, form = form.rpartition("www.")
    return _cased(head + dot + _filled(form, corpus, rng, "wA"), rng)


def _number(corpus: Corpus, rng: Random) -> str:
    return _filled(rng.choice(_NUMBERS), corpus, rng, "9a")


def _code(corpus: Corpus, rng: Random) -> str:
    """As on plates, parts and containers."""

    def group() -> str:
        kinds = rng.choice(("9", "9", "A", "A", "9A"))
        return "".join(rng.choices(kinds, k=rng.choice((1, 2, 2, 3, 3, 3, 4, 4, 6))))

    between = rng.choice(("", "", "", " ", " ", "-", "-", rng.choice("./:")))
    form = between.join(group() for _ in range(rng.choice((2, 2, 2, 2, 3, 3, 4))))
    return _filled(form, corpus, rng, "9A")


def _initials(corpus: Corpus, rng: Random) -> str:
    """Or a piece of a word, so that the reader does not mend what is really there."""
    if rng.random() < 0.5:
        return _cased(_filled("a" * rng.randint(1, 4), corpus, rng, "a"), rng)
    return _cased(
        corpus.word(rng)[: rng.randint(1, 5)] + corpus.word(rng)[-rng.randint(1, 4) :], rng
    )


def _jumble(corpus: Corpus, rng: Random) -> str:
    characters = string.ascii_letters + string.digits + string.punctuation * rng.choice((0, 1, 1))
    return "".join(rng.choices(characters, k=rng.randint(1, rng.choice((8, 8, LONGEST)))))


def _filled(form: str, corpus: Corpus, rng: Random, slots: str) -> str:
    def fill(slot: str) -> str:
        return _word(corpus, rng).lower() if slot == "w" else rng.choice(_KINDS[slot])

    return "".join(fill(c) if c in slots else c for c in form)


def _cased(text: str, rng: Random) -> str:
    return rng.choices((text.upper(), string.capwords(text), text.lower()), (48, 28, 24))[0]
