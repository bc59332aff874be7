"""Training batches as a function of the seed and the step, so that a resume needs only the step."""

import contextlib
from collections.abc import Callable, Generator, Sequence

import grain
import numpy as np

Batch = dict[str, np.ndarray]


def training_batches(
    indices: Sequence[int],
    load: Callable[[int, list[int]], Batch],
    batch_size: int,
    seed: int,
    steps: range,
) -> Generator[Batch, None, None]:
    """Calls `load(step, indices)` for each step, in a thread that reads ahead.

    Each epoch is a new shuffle of the indices, and a batch may span two.
    """
    stream = grain.MapDataset.source(indices).shuffle(seed).repeat()
    batches = stream.batch(batch_size, batch_fn=list).map_with_index(load)[steps.start : steps.stop]
    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=4)
    with contextlib.closing(iter(batches.to_iter_dataset(options))) as iterator:
        yield from iterator
