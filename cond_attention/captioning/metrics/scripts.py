"""Extends COCO's tokeniser, which is for English, to other writing systems."""

from collections.abc import Iterable

import regex

from cond_attention.captioning.metrics.tokenizer import tokenize

# This matches a letter and its combining marks in a script that is written without spaces, such as
# Chinese, Japanese or Thai.
_LETTER = (
    r"[\p{L}&&[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=SA}\p{sc=Tibetan}]]\p{M}*"
)
_SPACELESS = regex.compile(_LETTER, regex.V1)
_SPACE_BESIDE = regex.compile(rf"(?<={_LETTER}) | (?={_LETTER})", regex.V1)
# Other scripts' full stops, commas and brackets are dropped, as English punctuation is.
_PUNCTUATION = regex.compile(
    r"[[\p{Terminal_Punctuation}\u0f0b[\p{P}&&[\u3000-\u30ff\uff00-\uff65]]]--[\0-\u036f\u2000-\u2fff]]",
    regex.V1,
)
_DIRECTION_MARKS = regex.compile(r"[\p{Bidi_Control}\ufeff]")
_AFTER_PUNCTUATION = regex.compile(r"(?<=[^\s\p{P}]\p{P}+)\s+")
_HAN = regex.compile(r"\p{Han}")
# On average, words have fewer letters than this. A Chinese character counts as two letters.
_LONG_WORD = 5


def tokens_of(caption: str, unit: str) -> list[str]:
    """Splits a caption in any script into tokens. `unit` is a value of `data.tokens`."""
    if caption.isascii():
        return tokenize(caption)
    if unit == "english":  # Zero-width joiners and non-joiners become separate tokens.
        return tokenize(regex.sub("[\u200c\u200d]", r" \g<0> ", caption))
    caption = _PUNCTUATION.sub(" ", _DIRECTION_MARKS.sub("", caption))
    return tokenize(_SPACELESS.sub(r" \g<0> ", caption) if unit == "characters" else caption)


def remove_segmentation_spaces(caption: str) -> str:
    """Removes the spaces next to the letters of scripts that are written without spaces."""
    return _SPACE_BESIDE.sub("", caption)


def choose_token_unit(references: Iterable[str], captions: Iterable[str] = ()) -> str:
    """Returns "characters" for unsegmented text in a script without spaces, and otherwise "words".

    The references decide first. A model's short captions may be single words, so the captions only
    count as unsegmented if their runs of letters are especially long.
    """
    count, runs, letters = _count_spaceless(references)
    if count and (runs == count or letters > _LONG_WORD * runs):
        return "characters"
    _, runs, letters = _count_spaceless(captions)
    return "characters" if count and letters > (_LONG_WORD + 2) * runs else "words"


def is_spaceless(captions: Iterable[str]) -> bool:
    """Returns whether at least 5% of the captions are in a script without spaces."""
    return bool(_count_spaceless(captions)[0])


def _count_spaceless(captions: Iterable[str]) -> tuple[int, int, int]:
    """Counts the captions that are mostly in a script without spaces, their runs and their letters.

    A run is a space-separated part of a caption that has such letters. All three counts are zero if
    fewer than 5% of the captions qualify, because those are strays in data of another language.
    """
    all_captions = list(captions)
    count = runs = letters = 0
    for caption in all_captions:
        if caption.isascii():
            continue
        parts = _AFTER_PUNCTUATION.sub("", caption).split()
        letter_counts = [len(_SPACELESS.findall(part)) for part in parts]
        run_lengths = [length for length in letter_counts if length]
        if sum(run_lengths) > len(parts) - len(run_lengths):
            letters += sum(run_lengths) + len(_HAN.findall(caption))
            count += 1
            runs += len(run_lengths)
    return (count, runs, letters) if 20 * count >= len(all_captions) else (0, 0, 0)
