"""Notices when images that a model was trained on are about to be scored as if it had not been."""

from typing import TYPE_CHECKING

from cond_attention.data.records import Split, known_as
from cond_attention.runtime.console import note
from cond_attention.storage.spec import Spec

if TYPE_CHECKING:
    from cond_attention.data.prepared import Prepared

Leak = tuple[list[str], list[str]]
_ROWS, _IMAGES = 32, 1024  # The sizes of the samples.


def with_samples(spec: Spec, train: "Prepared") -> Spec:
    rows = sorted(known_as(*row)[-1] for row in zip(train.names, train.texts, strict=True))
    return spec._replace(sample=rows[:_ROWS], images=sorted(set(train.contents))[:_IMAGES])


def with_leak(spec: Spec, leak: Leak) -> Spec:
    """What was trained on stays so, whatever split it is in now."""
    return spec._replace(sample=[*spec.sample, *leak[0]], images=[*spec.images, *leak[1]])


def name_leak(model: Spec, split: str, raw: Split, examples: "Prepared") -> Leak:
    """Returns the part of each of the model's samples that is in the split."""
    rows, images = raw.drawn & set(model.sample), set(model.images) & set(examples.contents)
    if rows or images:
        whole = len(rows) <= len(images) and len(model.images) < _IMAGES
        count = sum(x in images for x in examples.contents) or "some"
        note(
            f"Warning: {'at least ' * (bool(images) and not whole)}{count} of the {len(examples)} "
            f"{split} images were trained on, so their score is too high. Leave them out; or if "
            "files were moved or saved anew, use them as they were, or add a 'split' column."
        )
    return sorted(rows), sorted(images)
