"""Training batches as a function of the seed and the step, so that a resume needs only the step."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from typing import Any

import jax
from ml_collections import ConfigDict

from cond_attention.runtime import devices
from cond_attention.runtime.workers import cores


def training_batches(
    indices: Sequence[int], load: Callable[..., Any], config: ConfigDict, steps: range, ahead: int
) -> Generator[Any, None, None]:
    """Calls `load(step, indices)` for this host's share of each step, in threads that read ahead.

    Each epoch is a new shuffle of the indices, and a batch may span two. The whole batch is the
    same on any number of hosts.
    """
    import grain  # Windows has none, but imports this.

    share = config.train.batch_size // jax.process_count()
    stream = grain.MapDataset.source(indices).shuffle(config.seed).repeat()
    shares = stream.batch(share, batch_fn=list)[jax.process_index() :: jax.process_count()]
    batches = shares.map_with_index(load)[steps.start : steps.stop]
    # An accelerator gets a reader on each core. On a CPU, training needs the cores.
    threads = cores() if devices.accelerated() else 1
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=max(ahead, threads))
    with contextlib.closing(iter(batches.to_iter_dataset(options))) as iterator:
        yield from iterator
