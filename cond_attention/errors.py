"""The one exception that stands for a user's mistake, and help for wording it."""

import difflib
from collections.abc import Iterable

IMPORT = "One of your own must be registered first: add --import=FILE_OR_MODULE, or import it."


class InputError(ValueError):
    """A problem with a file or setting, said in one line with its remedy.

    The commands print it without a traceback and exit with status 2.
    """


def suggest(word: str, choices: Iterable[str]) -> str:
    """Names the valid choice that is nearest to a mistyped word."""
    nearest = difflib.get_close_matches(word, list(choices), n=1, cutoff=0)
    return f"did you mean {nearest[0]!r}?"
