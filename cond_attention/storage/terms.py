"""The bundled models' terms of use and notices, which pass to every model derived from them."""

import contextlib
from collections.abc import Mapping

from cond_attention.errors import InputError
from cond_attention.storage.bundled import BUNDLED, bundled_folder
from cond_attention.storage.files import location
from cond_attention.storage.local_paths import with_paths
from cond_attention.storage.spec import Spec, read_spec, vocabulary_checksum

TERMS_FILE = "TERMS.txt"
NOTICES = "\n---\n"  # In that file, third-party notices come after this separator.
# How many `init_from` links to follow. They can form a cycle, because a workdir may name a path
# that has since been reused for one of its own descendants.
_MAX_GENERATIONS = 8
# Stored copies of these bundled models may have other weights than today's, and no recorded terms.
_RELEASED_VOCABULARIES = {"captions": 1138339520, "text": 1104406330}


def terms_of(spec: Spec) -> dict[str, str]:
    """Returns the terms that apply to a model, by the name of the bundled model that has them.

    If the spec does not record its terms, they are inferred by following `init_from` back to a
    bundled model or a copy of one.
    """
    for _ in range(_MAX_GENERATIONS):
        if spec.terms is not None:
            return dict(spec.terms)
        for name, folder in BUNDLED.items():
            bundled = read_spec(folder)
            is_copy = (bundled.labels, bundled.vocabulary) == (spec.labels, spec.vocabulary)
            is_copy |= vocabulary_checksum(spec.vocabulary) == _RELEASED_VOCABULARIES.get(name)
            if is_copy or bundled_folder(spec.config.init_from) == folder:
                return {name: (folder / TERMS_FILE).read_text("utf-8")}
        if not spec.config.init_from:
            break
        with contextlib.suppress(InputError):  # The source may have been moved or deleted.
            source = location(spec.config.init_from)
            spec = with_paths(source, read_spec(source))
    return {}


def terms_text(terms: Mapping[str, str]) -> str:
    """Returns all the terms as one text, which says which bundled model each comes from."""
    return "\n\n".join(
        f"This model is, or was trained from, cond-attention's model `{name}`, which has these "
        f"terms.\n\n{text.strip()}"
        for name, text in terms.items()
    )
