"""Which split a table or an image is in, from the names of the folders around it."""

import os
from collections.abc import Sequence
from pathlib import PurePath

from cond_attention.data.labels.label_table import split_in, words_in
from cond_attention.runtime.console import note


def splits_of(places: Sequence[PurePath], hugging_face: bool = False) -> list[str]:
    """Returns the split that each relative path names, or "". The outermost name wins.

    A folder that holds all of them, such as PaddleOCR's train_data, tells none apart, so it counts
    only where no other name does.
    """
    distinct = list(dict.fromkeys(places))
    shared = len(os.path.commonprefix([place.parts for place in distinct]))
    naming = {
        place: next(filter(split_in, [*place.parts[shared:], *place.parts[:shared][::-1]]), "")
        for place in distinct
    }
    evals = {name for name in naming.values() if "eval" in words_in(name)}
    others = {split_in(name) for name in naming.values() if name not in evals}
    # Hugging Face tests on eval, and PaddleOCR validates on it.
    tested = evals if hugging_face or ("validation" in others and "test" not in others) else ()
    return ["test" if naming[x] in tested else split_in(naming[x]) for x in places]


def note_pooled(places: Sequence[PurePath], splits: Sequence[str]) -> None:
    pooled: dict[str, dict[str, None]] = {}
    for place, split in zip(places, splits, strict=True):
        pooled.setdefault(split, {})[str(place)] = None
    for split, names in pooled.items():
        if split and len(names) > 1:
            more = f", and {len(names) - 10} more" * (len(names) > 10)
            note(f"The {split} split pools {', '.join(list(names)[:10])}{more}.")
