"""Averages the steps' metrics into rows of the log, without making the devices wait."""

import math
import time
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import PyTree

from cond_attention.errors import InputError
from cond_attention.layers.shapes import Scalars
from cond_attention.runtime import watch
from cond_attention.storage.metric_log import MetricLog


class LogWindow:
    """Accumulates the metrics and timing of the steps since the last row of the log."""

    def __init__(self, log: MetricLog, batch_size: int, unlogged: list[dict[str, float]]) -> None:
        self._log = log
        self._batch_size = batch_size
        # The arguments of the last `add`, whose steps the devices may still be computing.
        self._pending: tuple[range, Scalars, bool] | None = None
        # The metrics of each finished step since the last row. A checkpoint that falls between two
        # rows stores them, and the resumed run passes them back in.
        self.unlogged = unlogged
        self.status = ""  # The text beside the progress bar.
        self.restart_clock()

    def restart_clock(self) -> None:
        """Restarts the measurement of the training speed and of the time spent waiting for data."""
        self._start_time = time.perf_counter()
        self._data_wait_seconds = 0.0
        self._timed_steps = 0

    def wait_for(self, batches: Iterator[PyTree]) -> PyTree:
        """Returns the next batch, and records how long it took to arrive."""
        start = time.perf_counter()
        batch = next(batches)
        self._data_wait_seconds += time.perf_counter() - start
        return batch

    def add(self, steps: range, metrics: Scalars, ends_row: bool) -> None:
        """Queues the metrics of the call that was just dispatched, and collects the previous ones.

        Staying one call behind means that the devices have work to do while the host waits for
        metrics. `ends_row` says whether a row of the log is due after these steps.
        """
        self.collect()
        self._pending = steps, metrics, ends_row

    def collect(self) -> None:
        """Waits for the queued metrics, checks that they are finite, and logs a row if due."""
        if self._pending is None:
            return
        steps, metrics, ends_row = self._pending
        self._pending = None
        with watch.waiting(f"step {steps[-1]}"):
            columns = jax.device_get(metrics)
        for index, step in enumerate(steps):
            values = {name: float(column[index]) for name, column in columns.items()}
            if not all(map(math.isfinite, values.values())):
                raise InputError(
                    f"The loss or its gradient is NaN or infinite at step {step}. Earlier "
                    "checkpoints are kept; try a lower optimizer.learning_rate in a new --workdir."
                )
            self.unlogged.append(values)
        self._timed_steps += len(steps)
        if ends_row:
            self._write_row(steps[-1])

    def _write_row(self, step: int) -> None:
        step_metrics = self.unlogged
        self.unlogged = []
        row = {
            name: float(np.mean([metrics[name] for metrics in step_metrics]))
            for name in sorted(step_metrics[0])
        }
        row["learning_rate"] = step_metrics[-1]["learning_rate"]
        elapsed = time.perf_counter() - self._start_time
        speed = self._timed_steps * self._batch_size / elapsed
        self._log.add(
            step, row | {"images_per_second": speed, "data_wait": self._data_wait_seconds / elapsed}
        )
        self.status = f"loss {row['loss']:.3f}"
        if step > 1:  # The first step's time includes compilation.
            self.status += f", {speed:.1f} images/s"
        self.restart_clock()
