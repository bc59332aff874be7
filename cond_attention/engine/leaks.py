"""Notices when images that a model was trained on are about to be scored as if it had not been."""

from typing import TYPE_CHECKING, NamedTuple

from cond_attention.data.records import Split, image_hash, row_hashes
from cond_attention.runtime.console import note
from cond_attention.storage.spec import Spec

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared

_SAMPLE = 1024  # Of the training images. With no more than that, every leak is found.


class Leak(NamedTuple):
    """The parts of a model's two samples that are in a held-out split."""

    rows: list[str]
    images: list[str]


def with_samples(spec: Spec, train: "Prepared") -> Spec:
    """By name, which outlasts an edit of the image, and by content, which outlasts a new name."""
    rows = (row_hashes(*row)[-1] for row in zip(train.names, train.texts, strict=True))
    images = map(image_hash, train.contents, train.texts)
    return spec._replace(sample=sorted({*rows})[:_SAMPLE], images=sorted({*images})[:_SAMPLE])


def with_leak(spec: Spec, leak: Leak) -> Spec:
    """What was trained on stays so, whatever split it is in now."""
    return spec._replace(sample=[*spec.sample, *leak.rows], images=[*spec.images, *leak.images])


def warn_of_leak(model: Spec, split: str, raw: Split, examples: "Prepared") -> Leak:
    rows, held_out = raw.hash_assigned_rows.intersection(model.sample), set(examples.contents)
    images = {x.partition(":")[0]: x for x in model.images if x.partition(":")[0] in held_out}
    if rows or images:
        count = sum(
            x.content in images or not rows.isdisjoint(row_hashes(x.name, x.texts))
            for x in examples.examples()
        )
        note(
            f"Warning: {'' if 0 < len(model.images) < _SAMPLE else 'at least '}{count} of the "
            f"{len(examples)} {split} images were trained on, so the score is too high. Leave them "
            "out; or if files were moved or saved anew, use them as they were."
        )
    return Leak(sorted(rows), sorted(images.values()))
