"""Makes training batches a function of the seed and the step, so resuming needs only the step."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from typing import Any

import jax
from ml_collections import ConfigDict

from cond_attention.runtime import devices
from cond_attention.runtime.workers import cores


def training_batches(
    indices: Sequence[int],
    load: Callable[..., Any],
    config: ConfigDict,
    steps: range,
    prefetch: int,
) -> Generator[Any, None, None]:
    """Yields `load(step, indices)` for this host's part of each step's batch.

    Background threads load at least `prefetch` batches ahead. Each epoch is a new shuffle of the
    indices, and a batch may span two epochs. The global batch is the same on any number of hosts.
    """
    import grain  # Grain is not available on Windows, where this module is imported too.

    host_batch_size = config.train.batch_size // jax.process_count()
    stream = grain.MapDataset.source(indices).shuffle(config.seed).repeat()
    host_batches = stream.batch(host_batch_size, batch_fn=list)[
        jax.process_index() :: jax.process_count()
    ]
    batches = host_batches.map_with_index(load)[steps.start : steps.stop]
    # With an accelerator, every core gets a loading thread. On a CPU, training needs the cores.
    threads = cores() if devices.accelerated() else 1
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=max(prefetch, threads))
    with contextlib.closing(iter(batches.to_iter_dataset(options))) as iterator:
        yield from iterator
