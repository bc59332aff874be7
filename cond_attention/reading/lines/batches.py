"""Batches of real lines for training. All the lines of a batch are read at the same width."""

import collections
import itertools
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from cond_attention.data.pixels.crops import to_pixels
from cond_attention.data.records import digest
from cond_attention.engine.inputs import Inputs, cached
from cond_attention.engine.task import Batch
from cond_attention.reading.alphabet import UNKNOWN, count_asymmetric
from cond_attention.reading.lines.widths import TRAINING_MULTIPLES, fitting_width, widths_of

_MIN_SHARE = 0.03  # A width is not worth compiling for a smaller share of the lines.
# This share of the lines is shown upside down, so that the reader still knows when to turn one.
_UPSIDE_DOWN_SHARE = 0.03


class Lines(NamedTuple):
    """The lines that a reader trains on."""

    key: str  # A hash of their images.
    texts: Sequence[str]
    aspects: Sequence[float]  # Each image's width divided by its height.
    pictures: Callable[[Sequence[int]], Iterable[Image.Image]]  # Returns the images by index.


class _Group(NamedTuple):
    """The lines that are read at one width."""

    texts: list[str]
    pixels: Inputs
    batch_size: int


def line_batches(
    lines: Lines, vocabulary: Sequence[str], config: ConfigDict
) -> Callable[[range], Generator[Batch, None, None]]:
    """Caches the lines' pixels, and returns a function that yields the batches of some steps.

    A batch of wider lines has fewer of them. Each line is used equally often, and the batch is a
    function of the seed and the step.
    """
    groups = [
        _cached_group(lines, width, indices, config)
        for width, indices in _by_width(lines, config.data)
    ]
    steps_per_epoch = np.array([len(group.texts) / group.batch_size for group in groups])
    ids = {character: index for index, character in enumerate(vocabulary)}

    def batches(steps: range) -> Generator[Batch, None, None]:
        rng = np.random.default_rng(config.seed)
        choices = rng.choice(len(groups), steps.stop, p=steps_per_epoch / steps_per_epoch.sum())
        taken = np.bincount(choices[: steps.start], minlength=len(groups))
        for step in steps:
            group = groups[choices[step]]
            yield _batch(group, int(taken[choices[step]]), ids, config.seed)
            taken[choices[step]] += 1

    return batches


def _by_width(lines: Lines, data: ConfigDict) -> list[tuple[int, list[int]]]:
    """Returns each width that is in use, with the indices of its lines."""

    def assigned(widths: list[int]) -> list[int]:
        return [fitting_width(aspect, data.height, widths) for aspect in lines.aspects]

    counts = collections.Counter(assigned(widths_of(data, TRAINING_MULTIPLES)))
    used = sorted(width for width, count in counts.items() if count >= _MIN_SHARE * counts.total())
    widths = np.array(assigned(used))
    return [(width, np.flatnonzero(widths == width).tolist()) for width in used]


def _cached_group(lines: Lines, width: int, indices: list[int], config: ConfigDict) -> _Group:
    height = config.data.height

    def resized(rows: list[int]) -> Generator[np.ndarray, None, None]:
        pictures = iter(lines.pictures([indices[row] for row in rows]))
        while chunk := [to_pixels(x, height, width) for x in itertools.islice(pictures, 64)]:
            yield np.stack(chunk)

    name = f"lines_{digest([(lines.key, indices)])}_{height}x{width}"
    row = jax.ShapeDtypeStruct((height, width, 3), np.uint8)
    per_device = config.train.batch_size * config.data.width / width / jax.device_count()
    return _Group(
        [lines.texts[index] for index in indices],
        cached(name, len(indices), row, resized, "Caching"),
        max(round(per_device), 1) * jax.device_count(),
    )


def _batch(group: _Group, number: int, ids: dict[str, int], seed: int) -> Batch:
    """Returns this host's part of a group's nth batch. Each epoch is a new shuffle."""
    size = group.batch_size // jax.process_count()
    start = number * group.batch_size + jax.process_index() * size
    epochs, places = np.divmod(np.arange(start, start + size), len(group.texts))
    rows = np.zeros(size, int)
    is_turned = np.zeros(size, bool)
    for epoch in np.unique(epochs):
        rng = np.random.default_rng([seed, epoch])
        in_epoch = epochs == epoch
        rows[in_epoch] = rng.permutation(len(group.texts))[places[in_epoch]]
        is_turned[in_epoch] = rng.random(len(group.texts))[places[in_epoch]] < _UPSIDE_DOWN_SHARE

    pixels = np.array(group.pixels(rows.tolist()))
    # One more position than the longest text teaches the reader where that text ends.
    labels = np.full((size, max(map(len, group.texts)) + 1), len(ids), np.int32)
    for index, row in enumerate(rows):
        text = group.texts[row]
        if is_turned[index] and UNKNOWN in ids and count_asymmetric(text):
            pixels[index], text = pixels[index, ::-1, ::-1].copy(), UNKNOWN
        labels[index, : len(text)] = [ids[c] for c in text]
    return {"inputs": pixels, "labels": labels}
