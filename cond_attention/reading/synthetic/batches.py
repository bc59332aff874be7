"""Renders whole training batches, on every core.

Worker processes use this module, so it does not import JAX.
"""

import contextlib
from collections.abc import Callable, Generator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from cond_attention.data.pixels.crops import Size, to_pixels
from cond_attention.reading.regions.maps import target_maps
from cond_attention.reading.synthetic.corpus import Corpus, open_corpus
from cond_attention.reading.synthetic.crops import crop
from cond_attention.reading.synthetic.documents import document
from cond_attention.reading.synthetic.pages import Page
from cond_attention.reading.synthetic.scenes import scene
from cond_attention.runtime.workers import parallel_map

Batch = dict[str, np.ndarray]
_ECHO_DELAY = 37  # How many new batches come between two uses of the same one.


class Order(NamedTuple):
    """What a worker needs to know to render one batch."""

    corpus: str
    seed: str  # The seed of the batch. Each example adds its index.
    indices: range  # The part of the batch that this host trains on.
    size: Size
    alphabet: str = ""  # This and the length are only for a batch of crops.
    length: int = 0  # The number of output positions.


def crop_batch(order: Order) -> Batch:
    """Renders crops, with their labels and the boxes of their characters."""
    corpus = open_corpus(order.corpus)
    width, height = order.size
    ids = {character: index for index, character in enumerate(order.alphabet)}
    pixels = np.empty((len(order.indices), height, width, 3), np.uint8)
    labels = np.full((len(pixels), order.length), len(ids), np.int32)
    boxes = np.zeros((*labels.shape, 4), np.float32)
    for row, index in enumerate(order.indices):
        rng = Random(f"{order.seed} {index}")
        while True:  # One position is left for the blank that ends the text.
            example = crop(corpus, rng, width / height, order.length - 1)
            if ids.keys() >= set(example.text):
                break
        pixels[row] = to_pixels(example.image, height, width)
        labels[row, : len(example.text)] = [ids[c] for c in example.text]
        boxes[row, : len(example.boxes)] = example.boxes
    return {"inputs": pixels, "labels": labels, "boxes": boxes}


def page(corpus: Corpus, rng: Random, size: Size) -> Page:
    """Renders a document or a scene."""
    return (document if rng.random() < 0.4 else scene)(corpus, rng, size)


def page_batch(order: Order) -> Batch:
    """Renders pages, with the maps that the region finder should predict for them."""
    corpus = open_corpus(order.corpus)
    pages = [page(corpus, Random(f"{order.seed} {index}"), order.size) for index in order.indices]
    maps = [target_maps(order.size, regions) for _, regions in pages]
    return {
        "inputs": np.stack([np.asarray(image) for image, _ in pages]),
        "maps": np.array(maps, np.float16),
    }


def echoed(
    render: Callable[[Order], Batch],
    order_of: Callable[[int], Order],
    steps: Sequence[int],
    echo: int,
) -> Generator[Batch, None, None]:
    """Yields a batch for each step, and uses each rendered batch in `echo` steps.

    An accelerator trains faster than its host can render, and a batch that is used again, with
    other augmentation, is worth more than waiting (Choi et al. 2019). `order_of` describes the nth
    batch.
    """
    numbers = []
    for step in steps:
        newest, repeat = divmod(step, echo)
        numbers.append(newest - repeat * min(_ECHO_DELAY, newest // echo))
    last_use = {number: index for index, number in enumerate(numbers)}
    orders = list(map(order_of, dict.fromkeys(numbers)))
    kept: dict[int, Batch] = {}
    with contextlib.closing(parallel_map(render, orders)) as rendered:
        for index, number in enumerate(numbers):
            if number not in kept:
                kept[number] = next(rendered)
            yield kept[number] if index < last_use[number] else kept.pop(number)
