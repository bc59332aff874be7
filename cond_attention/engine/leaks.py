"""Detects leaks: training images that appear in a validation or test split."""

from typing import TYPE_CHECKING, NamedTuple

from cond_attention.data.records import Split, image_hash, row_hashes
from cond_attention.runtime.console import note
from cond_attention.storage.spec import Spec

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared

# How many training images a model stores hashes of. If it was trained on no more than this, every
# leak is found.
_SAMPLE_SIZE = 1024


class Leak(NamedTuple):
    """The hashes from a model's `Spec.sample` and `Spec.images` that occur in a held-out split."""

    rows: list[str]
    images: list[str]


def with_samples(spec: Spec, train: "Prepared") -> Spec:
    """Returns the spec with two samples of hashes of the training images.

    The hashes of file names still match after an image is edited, and the hashes of file contents
    still match after a file is renamed.
    """
    rows = (row_hashes(*row)[-1] for row in zip(train.names, train.texts, strict=True))
    images = map(image_hash, train.contents, train.texts)
    return spec._replace(
        sample=sorted({*rows})[:_SAMPLE_SIZE], images=sorted({*images})[:_SAMPLE_SIZE]
    )


def with_leak(spec: Spec, leak: Leak) -> Spec:
    """Returns the spec with the leaked hashes added to its samples.

    The model has been trained on those images, whichever split they are in now.
    """
    return spec._replace(sample=[*spec.sample, *leak.rows], images=[*spec.images, *leak.images])


def warn_of_leak(model: Spec, split: str, raw: Split, examples: "Prepared") -> Leak:
    """Warns if a held-out split has images that the model was trained on, and returns them."""
    rows = raw.hash_assigned_rows.intersection(model.sample)
    held_out_contents = set(examples.contents)
    images = {}
    for entry in model.images:
        content = entry.partition(":")[0]  # An `image_hash` begins with the hash of the content.
        if content in held_out_contents:
            images[content] = entry
    if rows or images:
        count = sum(
            example.content in images
            or not rows.isdisjoint(row_hashes(example.name, example.texts))
            for example in examples.examples()
        )
        is_exact = 0 < len(model.images) < _SAMPLE_SIZE
        note(
            f"Warning: {'' if is_exact else 'at least '}{count} of the "
            f"{len(examples)} {split} images were trained on, so the score is too high. Leave them "
            "out; or if files were moved or saved anew, use them as they were."
        )
    return Leak(sorted(rows), sorted(images.values()))
