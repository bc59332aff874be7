"""The terms and notices of the bundled models, which follow their weights wherever those go."""

import contextlib
from collections.abc import Mapping

from cond_attention.errors import InputError
from cond_attention.storage.bundled import BUNDLED, bundled_folder
from cond_attention.storage.files import location
from cond_attention.storage.own_paths import with_paths
from cond_attention.storage.spec import Spec, read_spec

TERMS_FILE = "TERMS.txt"
NOTICES = "\n---\n"  # In that file, other people's notices come after this line.
_GENERATIONS = 8  # A workdir may name a path that now holds one of its own descendants.


def terms_of(spec: Spec) -> dict[str, str]:
    """Returns the terms by bundled model. A spec that records none is traced to its source."""
    for _ in range(_GENERATIONS):
        if spec.terms is not None:
            return dict(spec.terms)
        for name, folder in BUNDLED.items():
            bundled = read_spec(folder)
            is_copy = (bundled.labels, bundled.vocabulary) == (spec.labels, spec.vocabulary)
            if is_copy or bundled_folder(spec.config.init_from) == folder:
                return {name: (folder / TERMS_FILE).read_text("utf-8")}
        if not spec.config.init_from:
            break
        with contextlib.suppress(InputError):  # It may have been moved or deleted.
            spec = with_paths(source := location(spec.config.init_from), read_spec(source))
    return {}


def terms_text(terms: Mapping[str, str]) -> str:
    """Returns them as one text, which says whose terms they are."""
    return "\n\n".join(
        f"This model is, or was trained from, cond-attention's model `{name}`, which has these "
        f"terms.\n\n{text.strip()}"
        for name, text in terms.items()
    )
