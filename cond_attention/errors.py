"""The exception for a user's mistake, and helpers for wording its messages."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator

# The advice that follows an error about an unknown model or encoder.
IMPORT_ADVICE = (
    "One of your own must be registered first: add --import=FILE_OR_MODULE, or import it."
)


class InputError(ValueError):
    """A problem with a file or setting, described in one line together with its remedy.

    The commands print it without a traceback and exit with status 2.
    """


@contextlib.contextmanager
def needing_extra(name: str) -> Iterator[None]:
    """Turns a failed import into an `InputError` that says which optional extra to install."""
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
    """Returns the phrase "did you mean ...?" with the choice that is nearest to a mistyped word."""
    nearest = difflib.get_close_matches(word, list(choices), n=1, cutoff=0)
    return f"did you mean {nearest[0]!r}?"
