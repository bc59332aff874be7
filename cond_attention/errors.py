"""The one exception that stands for a user's mistake, and help for wording it."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator

IMPORT = "One of your own must be registered first: add --import=FILE_OR_MODULE, or import it."


class InputError(ValueError):
    """A problem with a file or setting, said in one line with its remedy.

    The commands print it without a traceback and exit with status 2.
    """


@contextlib.contextmanager
def needing_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}; install this package's [{name}] extra, as in "
            f"pip install '.[{name}]'."
        ) from error
    except ImportError as error:
        raise InputError(
            f"The libraries of the [{name}] extra do not fit each other ({error}); "
            f"pip install '.[{name}]' chooses versions that do."
        ) from error


def suggest(word: str, choices: Iterable[str]) -> str:
    """Names the valid choice that is nearest to a mistyped word."""
    nearest = difflib.get_close_matches(word, list(choices), n=1, cutoff=0)
    return f"did you mean {nearest[0]!r}?"
