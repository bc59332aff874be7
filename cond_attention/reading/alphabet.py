"""The characters that the `text` model reads."""

import string

# A reader gives this for a character outside its alphabet, and for a whole image that is not one
# upright line of text. It is Unicode's replacement character.
UNKNOWN = "\ufffd"

_ACCENTED = "àáâãäåæçèéêëìíîïðñòóôõöøùúûüýþÿāăąćčďđēėęěğģīįķĺļľłńņňőœŕřśşšșťțūůűųźżž"
ACCENTED = _ACCENTED + _ACCENTED.upper() + "ßıİ"
CURRENCY_SIGNS = "€£¥¢₹₽₩₺"
TYPOGRAPHIC_MARKS = "‘’“”„«»–—•·°§©®™±×÷µ½¼¾²³¿¡"
ASCII = string.digits + string.ascii_letters + string.punctuation + " "
ALPHABET = ASCII + ACCENTED + CURRENCY_SIGNS + TYPOGRAPHIC_MARKS

_SYMMETRIC = frozenset("0689HIMNOSWXZbdlnopqsuxz-=+*/\\|()[]<>:%#$ ")


def count_asymmetric(text: str) -> int:
    """Returns how many of the characters show which way up a text is. In 806, none does."""
    return sum(character not in _SYMMETRIC for character in text)
