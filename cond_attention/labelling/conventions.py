"""Spells proposals in the way that the user's labels are spelt, even before a model is tuned."""

from collections.abc import Iterable

_MIN_LABELS = 5
_SEPARATORS = frozenset(" -–·•:")  # A point or a comma may change a number, so it is always kept.


class Conventions:
    """Notices if the labels have only one case, or only letters and digits."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._count = 0
        self._characters = ""
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        self._count += bool(text)
        self._characters = "".join({*self._characters, *text})

    def applied(self, tokens: Iterable[str]) -> list[str]:
        """Returns each token as the user would write it, which is "" for one to leave out."""
        if self._count < _MIN_LABELS:
            return list(tokens)
        seen = self._characters
        cased = (
            x.upper() if seen.isupper() else x.lower() if seen.islower() else x for x in tokens
        )
        # A dash at the start may be a minus sign.
        return [
            "" if index and token in _SEPARATORS and seen.isalnum() else token
            for index, token in enumerate(cased)
        ]
