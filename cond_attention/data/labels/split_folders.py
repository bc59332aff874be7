"""Infers the split of a table or an image from the names of the folders that contain it."""

import os
from collections.abc import Sequence
from pathlib import PurePath

from cond_attention.data.labels.label_table import split_in, words_in
from cond_attention.runtime.console import note


def splits_of(paths: Sequence[PurePath], hugging_face: bool = False) -> list[str]:
    """Returns the split that each relative path names, or "". The outermost name wins.

    A folder that contains all the paths, such as PaddleOCR's train_data, does not distinguish them,
    so it counts only where no other part of the path names a split.
    """
    distinct = list(dict.fromkeys(paths))
    shared_depth = len(os.path.commonprefix([path.parts for path in distinct]))
    deciding_name = {
        path: next(
            filter(split_in, [*path.parts[shared_depth:], *path.parts[:shared_depth][::-1]]), ""
        )
        for path in distinct
    }
    eval_names = {name for name in deciding_name.values() if "eval" in words_in(name)}
    other_splits = {split_in(name) for name in deciding_name.values() if name not in eval_names}
    # Hugging Face tests on eval, and PaddleOCR validates on it.
    test_names = (
        eval_names
        if hugging_face or ("validation" in other_splits and "test" not in other_splits)
        else ()
    )
    return [
        "test" if deciding_name[path] in test_names else split_in(deciding_name[path])
        for path in paths
    ]


def note_pooled(paths: Sequence[PurePath], splits: Sequence[str]) -> None:
    """Prints a note for each split that combines several tables or folders."""
    pooled: dict[str, dict[str, None]] = {}
    for path, split in zip(paths, splits, strict=True):
        pooled.setdefault(split, {})[str(path)] = None
    for split, names in pooled.items():
        if split and len(names) > 1:
            more = f", and {len(names) - 10} more" if len(names) > 10 else ""
            note(f"The {split} split pools {', '.join(list(names)[:10])}{more}.")
