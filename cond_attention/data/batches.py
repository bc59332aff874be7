"""Training batches as a function of the seed and the step, so that a resume needs only the step."""

import contextlib
from collections.abc import Callable, Generator, Sequence

import grain
import numpy as np

Batch = dict[str, np.ndarray]


def training_batches(
    indices: Sequence[int],
    load: Callable[[Sequence[int]], Batch],
    batch_size: int,
    seed: int,
    steps: range,
) -> Generator[Batch, None, None]:
    """Each epoch is a new shuffle of the indices; a batch may span two. A thread reads ahead."""
    stream = grain.MapDataset.source(indices).shuffle(seed).repeat()
    batches = stream.batch(batch_size, batch_fn=list).map(load)[steps.start : steps.stop]
    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=4)
    with contextlib.closing(iter(batches.to_iter_dataset(options))) as iterator:
        yield from iterator
