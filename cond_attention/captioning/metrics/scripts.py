"""What COCO's tokeniser, which is for English, needs to split other scripts."""

from collections.abc import Iterable

import regex

from cond_attention.captioning.metrics.tokenizer import tokenize

# A letter, with its marks, of a script that has no spaces: Chinese, Japanese, Thai and the like.
_LETTER = (
    r"[\p{L}&&[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=SA}\p{sc=Tibetan}]]\p{M}*"
)
_SPACELESS = regex.compile(_LETTER, regex.V1)
_SPACE_BESIDE = regex.compile(rf"(?<={_LETTER}) | (?={_LETTER})", regex.V1)
# Other scripts' full stops, commas and brackets. They are dropped, as the English ones are.
_PUNCTUATION = regex.compile(
    r"[[\p{Terminal_Punctuation}\u0f0b[\p{P}&&[\u3000-\u30ff\uff00-\uff65]]]--[\0-\u036f\u2000-\u2fff]]",
    regex.V1,
)
_DIRECTION_MARKS = regex.compile(r"[\p{Bidi_Control}\ufeff]")
_AFTER_PUNCTUATION = regex.compile(r"(?<=[^\s\p{P}]\p{P}+)\s+")
_HAN = regex.compile(r"\p{Han}")
_LONG_WORD = 5  # Letters, of which a Chinese one is two. Words are shorter on average.


def tokens_of(caption: str, unit: str) -> list[str]:
    """`unit` is a value of `data.tokens`."""
    if caption.isascii():
        return tokenize(caption)
    if unit == "english":  # The joiners stand apart from their words.
        return tokenize(regex.sub("[\u200c\u200d]", r" \g<0> ", caption))
    caption = _PUNCTUATION.sub(" ", _DIRECTION_MARKS.sub("", caption))
    return tokenize(_SPACELESS.sub(r" \g<0> ", caption) if unit == "characters" else caption)


def unspaced(caption: str) -> str:
    return _SPACE_BESIDE.sub("", caption)


def unit_of(references: Iterable[str], captions: Iterable[str] = ()) -> str:
    """Characters, if these are written without spaces, and nobody has cut them into words.

    A model's short captions may be single words, so only long runs of letters count there.
    """
    count, pieces, letters = _spaceless(references)
    if count and (pieces == count or letters > _LONG_WORD * pieces):
        return "characters"
    _, pieces, letters = _spaceless(captions)
    return "characters" if count and letters > (_LONG_WORD + 2) * pieces else "words"


def is_spaceless(captions: Iterable[str]) -> bool:
    return bool(_spaceless(captions)[0])


def _spaceless(captions: Iterable[str]) -> tuple[int, int, int]:
    """The captions that are mostly in such a script, their pieces between spaces, and letters.

    None, if they are a few strays in another language.
    """
    every, count, pieces, letters = list(captions), 0, 0, 0
    for caption in (caption for caption in every if not caption.isascii()):
        parts = _AFTER_PUNCTUATION.sub("", caption).split()
        runs = [n for part in parts if (n := len(_SPACELESS.findall(part)))]
        if sum(runs) > len(parts) - len(runs):
            letters += sum(runs) + len(_HAN.findall(caption))
            count, pieces = count + 1, pieces + len(runs)
    return (count, pieces, letters) if 20 * count >= len(every) else (0, 0, 0)
